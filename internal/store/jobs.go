package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
)

// A Queue is a pool of workers. Slow work has its own, so it cannot hold up an approved action.
type Queue string

const (
	Steps Queue = "steps" // short, on the database alone
	Acts  Queue = "acts"
	Reads Queue = "reads" // waits on sources
	Model Queue = "model"
	Chat  Queue = "chat"
)

var workers = map[Queue]int{Steps: 8, Acts: 32, Reads: 16, Model: 16, Chat: 16}

// A Kind is one sort of job.
type Kind struct {
	Name  string
	Queue Queue
	// Run brings its subject up to date from what the database says, so running
	// it once too often is harmless. It returns when it wants to run again, or
	// the zero time. After an error it is retried with backoff, without end.
	Run func(ctx context.Context, subject string) (again time.Time, err error)
	// Standing jobs, whose subject is empty, are started with every replica.
	Standing bool
}

// A Job asks for a kind to run on a subject. Requests for the same pair merge,
// at the earliest time asked, and one pair never runs twice at once.
type Job struct {
	Kind     string    `db:"kind"`
	Subject  string    `db:"subject"`
	At       time.Time // zero is now
	Priority int       `db:"priority"` // 1, the first, to 4
	Trace    string    // empty is the transaction's
}

// Handle registers kinds of job. Call it before Work.
func (s *Store) Handle(kinds ...Kind) {
	for _, k := range kinds {
		s.kinds[k.Name] = k
	}
}

// Enqueue asks for a job when the transaction commits.
func (tx *Tx) Enqueue(job Job) { tx.jobs = append(tx.jobs, job) }

// Wake asks for jobs that would run in time anyway, so the request need not be durable.
func (s *Store) Wake(ctx context.Context, jobs ...Job) error {
	return s.transact(ctx, s.Quick, nil, func(tx *Tx) error {
		tx.jobs = jobs
		return nil
	})
}

// want stores a transaction's jobs and dispatches those that are due.
func (s *Store) want(ctx context.Context, tx *Tx) error {
	if len(tx.jobs) == 0 {
		return nil
	}
	type row struct {
		Kind     string    `json:"kind"`
		Subject  string    `json:"subject"`
		Priority int       `json:"priority"`
		At       time.Time `json:"at"`
		Trace    string    `json:"trace"`
	}
	rows := make([]row, len(tx.jobs))
	for i, j := range tx.jobs {
		rows[i] = row{j.Kind, j.Subject, cmp.Or(j.Priority, 2), cmp.Or(j.At, tx.Now), cmp.Or(j.Trace, tx.Trace)}
	}
	// Rows are locked in one order, so two transactions cannot deadlock here.
	var due []Job
	err := tx.SelectContext(ctx, &due, `
		WITH wanted AS (
			INSERT INTO work AS w (kind, subject, priority, due_at, dispatched_at, trace)
			SELECT kind, subject, min(priority), min(at), CASE WHEN min(at) <= $2 THEN now() END, max(trace)
			FROM json_to_recordset($1) AS j (kind text, subject text, priority int, at timestamptz, trace text)
			GROUP BY 1, 2 ORDER BY 1, 2
			ON CONFLICT (kind, subject) DO UPDATE SET
				due_at = least(w.due_at, excluded.due_at), priority = excluded.priority, trace = coalesce(nullif(excluded.trace, ''), w.trace),
				dispatched_at = CASE WHEN w.lease_until IS NULL THEN coalesce(w.dispatched_at, excluded.dispatched_at) END
			RETURNING kind, subject, priority, dispatched_at)
		SELECT kind, subject, priority FROM wanted WHERE dispatched_at = now()`, JSON[[]row]{rows}, tx.Now)
	if err != nil {
		return fmt.Errorf("enqueue: %w", err)
	}
	return s.dispatch(ctx, tx, due)
}

// A summons tells some replica, through River, to try for a job's lease.
type summons struct {
	Job     string `json:"job"`
	Subject string `json:"subject"`
}

func (summons) Kind() string { return "work" }

func (s *Store) dispatch(ctx context.Context, tx *Tx, jobs []Job) error {
	// A kind that this process does not know is left for a reconciler that does.
	jobs = slices.DeleteFunc(jobs, func(j Job) bool { return s.kinds[j.Kind].Run == nil })
	if len(jobs) == 0 {
		return nil
	}
	params := make([]river.InsertManyParams, len(jobs))
	for i, j := range jobs {
		// The work table retries; River must not.
		params[i] = river.InsertManyParams{Args: summons{j.Kind, j.Subject},
			InsertOpts: &river.InsertOpts{Queue: string(s.kinds[j.Kind].Queue), Priority: j.Priority, MaxAttempts: 1}}
	}
	_, err := s.river.InsertManyTx(ctx, tx.Tx.Tx, params)
	return err
}

func (s *Store) connectRiver(ctx context.Context, url string) (err error) {
	// Queries stay on lib/pq. Without this listener a job waits half a second for a poll.
	if s.listener, err = pgxpool.New(ctx, url); err != nil {
		return fmt.Errorf("database_url: %w", err)
	}
	queues := map[string]river.QueueConfig{}
	for name, size := range workers {
		queues[string(name)] = river.QueueConfig{MaxWorkers: size}
	}
	pool := river.NewWorkers()
	river.AddWorker(pool, river.WorkFunc(func(ctx context.Context, job *river.Job[summons]) error {
		s.attempt(ctx, job.Args.Job, job.Args.Subject)
		return nil
	}))
	s.river, err = river.NewClient[*sql.Tx](riverdatabasesql.NewWithPgxListener(s.Quick.DB, s.listener), &river.Config{
		Queues: queues, Workers: pool, Logger: slog.New(slog.DiscardHandler),
		FetchCooldown: time.Millisecond, FetchPollInterval: 250 * time.Millisecond, JobTimeout: -1,
		CompletedJobRetentionPeriod: time.Minute, DiscardedJobRetentionPeriod: time.Minute,
	})
	return err
}
