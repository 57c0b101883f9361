package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"deputy/internal/telemetry"
)

// Lease is how long a silent replica keeps its jobs.
const Lease = 15 * time.Second

// ErrLeaseLost stops a worker whose job has passed to another.
var ErrLeaseLost = errors.New("the job's lease was lost")

type lease struct {
	Kind     string `db:"kind"`
	Subject  string `db:"subject"`
	Fence    int64  `db:"fence"`
	Attempts int    `db:"attempts"`
	Trace    string `db:"trace"`
}

type leaseKey struct{}

// Attempt is 1 in a job's first try, and grows with each error or crash since its last success.
func Attempt(ctx context.Context) int {
	held, _ := ctx.Value(leaseKey{}).(lease)
	return held.Attempts
}

// checkLease comes last in a transaction. A successor takes the same row locks
// as the worker did, so it sees whatever passed this check.
func checkLease(ctx context.Context, tx *Tx) error {
	held, ok := ctx.Value(leaseKey{}).(lease)
	if !ok {
		return nil
	}
	err := tx.GetContext(ctx, new(bool), `SELECT true FROM work WHERE kind = $1 AND subject = $2 AND fence = $3`,
		held.Kind, held.Subject, held.Fence)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrLeaseLost
	}
	return err
}

// attempt runs a job if it is due and nobody else has it.
func (s *Store) attempt(ctx context.Context, kind, subject string) {
	if s.kinds[kind].Run == nil {
		return
	}
	var held lease
	err := s.Quick.GetContext(ctx, &held, `
		UPDATE work SET due_at = NULL, dispatched_at = NULL, lease_until = now() + $4 * interval '1 second',
			fence = nextval('work_fence'), attempts = attempts + 1
		WHERE kind = $1 AND subject = $2 AND (lease_until < now() OR lease_until IS NULL AND due_at <= $3)
		RETURNING kind, subject, fence, attempts, trace`, kind, subject, s.Now(), Lease.Seconds())
	if err != nil {
		return // not ours; if the database failed, the reconciler offers it again
	}
	jobCtx, cancel := context.WithCancelCause(context.WithValue(ctx, leaseKey{}, held))
	go s.renew(jobCtx, held, cancel)
	again, err := s.run(jobCtx, held)
	cancel(nil)
	if err != nil {
		s.Log.Warn("a job failed and will be retried", "job", kind, "subject", subject, "attempt", held.Attempts, "error", err)
		again = s.Now().Add(min(100*time.Millisecond<<min(held.Attempts, 8), 20*time.Second))
	} else {
		held.Attempts = 0
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer stop()
	if err := s.release(ctx, held, again); err != nil {
		s.Log.Warn("a job will run again when its lease ends", "job", kind, "subject", subject, "error", err)
	}
}

func (s *Store) run(ctx context.Context, held lease) (again time.Time, err error) {
	span := telemetry.Time("job", held.Kind)
	if !s.kinds[held.Kind].Standing { // those run each second, with nothing to tell
		ctx, span = telemetry.Start(telemetry.Resume(ctx, held.Trace), "job", held.Kind)
		span.Set("deputy.subject", held.Subject)
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		span.End(err)
	}()
	return s.kinds[held.Kind].Run(ctx, held.Subject)
}

// renew keeps a lease, and cancels the job once it may be someone else's.
func (s *Store) renew(ctx context.Context, held lease, cancel context.CancelCauseFunc) {
	lapse := time.AfterFunc(Lease, func() { cancel(ErrLeaseLost) })
	defer lapse.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(Lease / 5):
		}
		asked := time.Now()
		err := s.Quick.GetContext(ctx, new(bool), `
			UPDATE work SET lease_until = now() + $4 * interval '1 second'
			WHERE kind = $1 AND subject = $2 AND fence = $3 AND lease_until IS NOT NULL RETURNING true`,
			held.Kind, held.Subject, held.Fence, Lease.Seconds())
		if errors.Is(err, sql.ErrNoRows) {
			cancel(ErrLeaseLost)
		} else if err == nil {
			lapse.Reset(Lease - time.Since(asked))
		}
	}
}

// release ends a lease. The job stays if it, or anyone while it ran, asked for another run.
func (s *Store) release(ctx context.Context, held lease, again time.Time) error {
	if again.IsZero() {
		err := s.Quick.GetContext(ctx, new(bool), `
			DELETE FROM work WHERE kind = $1 AND subject = $2 AND fence = $3 AND due_at IS NULL RETURNING true`,
			held.Kind, held.Subject, held.Fence)
		if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
	}
	return s.transact(ctx, s.Quick, nil, func(tx *Tx) error {
		var due []Job
		err := tx.SelectContext(ctx, &due, `
			WITH released AS (
				UPDATE work SET lease_until = NULL, attempts = $5, due_at = least(due_at, $4),
					dispatched_at = CASE WHEN least(due_at, $4) <= $6 THEN now() END
				WHERE kind = $1 AND subject = $2 AND fence = $3 RETURNING *)
			SELECT kind, subject, priority FROM released WHERE dispatched_at IS NOT NULL`,
			held.Kind, held.Subject, held.Fence, sql.NullTime{Time: again, Valid: !again.IsZero()}, held.Attempts, tx.Now)
		if err != nil {
			return err
		}
		return s.dispatch(ctx, tx, due)
	})
}
