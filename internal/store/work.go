package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lib/pq"
)

// Work runs jobs until ctx ends. Those in hand then get ten seconds to finish;
// any that do not are cancelled and left for another replica.
func (s *Store) Work(ctx context.Context) error {
	lasting, started := context.WithoutCancel(ctx), false
	for failing := false; ctx.Err() == nil; {
		var err error
		if started {
			err = s.reconcile(ctx)
		} else {
			err = s.start(lasting)
			started = err == nil
		}
		if err != nil && !failing && ctx.Err() == nil {
			s.Log.Error("cannot read jobs from Postgres; trying on", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-time.After(200 * time.Millisecond):
		}
	}
	for _, stop := range []func(context.Context) error{s.river.Stop, s.river.StopAndCancel} {
		grace, cancel := context.WithTimeout(lasting, 10*time.Second)
		err := stop(grace)
		cancel()
		if err == nil {
			break
		}
	}
	return nil
}

func (s *Store) start(ctx context.Context) error {
	var standing []Job
	for _, k := range s.kinds {
		if k.Standing {
			standing = append(standing, Job{Kind: k.Name})
		}
	}
	if err := s.Wake(ctx, standing...); err != nil {
		return err
	}
	return s.river.Start(ctx)
}

// reconcile dispatches timers that have come due, jobs whose replica died, and
// jobs whose summons went unanswered. A dead replica's have waited longest, so they go first.
func (s *Store) reconcile(ctx context.Context) error {
	return s.transact(ctx, s.Quick, nil, func(tx *Tx) error {
		var due []Job
		err := tx.SelectContext(ctx, &due, `
			UPDATE work SET dispatched_at = now() WHERE (kind, subject) IN (
				SELECT kind, subject FROM work
				WHERE kind = ANY($2) AND (lease_until < now() OR lease_until IS NULL AND due_at <= $1)
					AND (dispatched_at IS NULL OR dispatched_at < now() - interval '1 second' * CASE WHEN lease_until IS NULL THEN 10 ELSE 3 END)
				FOR UPDATE SKIP LOCKED)
			RETURNING kind, subject, CASE WHEN lease_until IS NULL THEN priority ELSE 1 END AS priority`, tx.Now, s.Kinds())
		if err != nil {
			return err
		}
		return s.dispatch(ctx, tx, due)
	})
}

// Kinds names the jobs that this process can run.
func (s *Store) Kinds() pq.StringArray { return slices.Collect(maps.Keys(s.kinds)) }

// Settle waits until no job is running or due. Work must be running.
func (s *Store) Settle(ctx context.Context) error {
	for wait := time.Millisecond; ; wait = min(wait+time.Millisecond, 10*time.Millisecond) {
		// A job that was asked for after the clock was read is not due by it, but it is dispatched.
		var jobs struct{ Busy, Unsent int }
		err := s.Quick.GetContext(ctx, &jobs, `
			SELECT count(*) AS busy, count(*) FILTER (WHERE lease_until IS NULL AND dispatched_at IS NULL) AS unsent
			FROM work WHERE kind = ANY($2) AND (lease_until IS NOT NULL OR dispatched_at IS NOT NULL OR due_at <= $1)`, s.Now(), s.Kinds())
		if err == nil && jobs.Unsent > 0 {
			err = s.reconcile(ctx)
		}
		if err != nil || jobs.Busy == 0 {
			return err
		}
		time.Sleep(wait)
	}
}
