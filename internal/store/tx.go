package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/telemetry"
)

// A Tx is a transaction that can also log events and ask for jobs.
type Tx struct {
	*sqlx.Tx
	Now time.Time
	// Trace is the one that the transaction's jobs continue, unless they name their own.
	Trace  string
	jobs   []Job
	events []entry
}

// Tx runs fn and commits. Inside a job, it commits only while the job still
// holds its lease. After a deadlock fn runs again, so it must change nothing outside.
func (s *Store) Tx(ctx context.Context, fn func(tx *Tx) error) error {
	for try := 1; ; try++ {
		err := s.transact(ctx, s.DB, nil, func(tx *Tx) error {
			if err := fn(tx); err != nil {
				return err
			}
			return checkLease(ctx, tx)
		})
		if failed, ok := errors.AsType[*pq.Error](err); !ok || failed.Code.Name() != "deadlock_detected" || try == 3 {
			return err
		}
	}
}

// Read runs fn on one snapshot of the database.
func (s *Store) Read(ctx context.Context, fn func(tx *Tx) error) error {
	return s.transact(ctx, s.DB, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, fn)
}

func (s *Store) transact(ctx context.Context, db *sqlx.DB, opts *sql.TxOptions, fn func(tx *Tx) error) error {
	begun, err := db.BeginTxx(ctx, opts)
	if err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	defer func() { _ = begun.Rollback() }()
	tx := &Tx{Tx: begun, Now: s.Now(), Trace: telemetry.Carry(ctx)}
	if err := fn(tx); err != nil {
		return err
	}
	if err := tx.appendEvents(ctx); err != nil {
		return err
	}
	if err := s.want(ctx, tx); err != nil {
		return err
	}
	if err := begun.Commit(); err != nil {
		return err
	}
	for _, e := range tx.events {
		telemetry.Events.WithLabelValues(string(e.Kind)).Inc()
	}
	return nil
}

// Record masks an event's text and appends it to the log when the transaction
// commits. Data, which may be nil, is stored as JSON and must be masked already.
func (tx *Tx) Record(e incident.Event, data any) { tx.events = append(tx.events, entry{e, data}) }

type entry struct {
	incident.Event
	data any
}

// EventDigest is the SQL for the hash of a row of events. Changing it would break every audit chain.
const EventDigest = `sha256(convert_to(json_build_array(
	id, incident_id, (extract(epoch FROM at) * 1000000)::bigint, kind, actor, text, data::text)::text, 'UTF8'))`

func (tx *Tx) appendEvents(ctx context.Context) error {
	if len(tx.events) == 0 {
		return nil
	}
	var ids pq.Int64Array
	var kinds, actors, texts, data pq.StringArray
	for _, e := range tx.events {
		encoded, err := json.Marshal(e.data)
		if err != nil {
			return fmt.Errorf("record %s: %w", e.Kind, err)
		}
		ids, kinds, data = append(ids, int64(e.Incident)), append(kinds, string(e.Kind)), append(data, string(encoded))
		actors, texts = append(actors, redact.Text(e.Actor)), append(texts, redact.Text(e.Text))
	}
	_, err := tx.ExecContext(ctx, `
		WITH appended AS (
			INSERT INTO events (at, incident_id, kind, actor, text, data)
			SELECT $1, * FROM unnest($2::bigint[], $3::text[], $4::text[], $5::text[], $6::json[]) RETURNING *)
		INSERT INTO unsealed SELECT id, `+EventDigest+` FROM appended`,
		tx.Now, ids, kinds, actors, texts, data)
	return err
}

// Record logs an event that goes with no other change.
func (s *Store) Record(ctx context.Context, e incident.Event, data any) error {
	return s.Tx(ctx, func(tx *Tx) error {
		tx.Record(e, data)
		return nil
	})
}

// JSON is a value kept in a json column.
type JSON[T any] struct{ V T }

// Value implements driver.Valuer.
func (j JSON[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.V)
	return string(text), err
}

// Scan implements sql.Scanner.
func (j *JSON[T]) Scan(src any) error {
	text, ok := src.([]byte)
	if !ok {
		return fmt.Errorf("want a json column, got %T", src)
	}
	return json.Unmarshal(text, &j.V)
}

// SelectJSON returns the values of a query's one json column.
func SelectJSON[T any](ctx context.Context, q sqlx.QueryerContext, query string, args ...any) ([]T, error) {
	var rows []JSON[T]
	if err := sqlx.SelectContext(ctx, q, &rows, query, args...); err != nil {
		return nil, err
	}
	values := make([]T, len(rows))
	for i, row := range rows {
		values[i] = row.V
	}
	return values, nil
}
