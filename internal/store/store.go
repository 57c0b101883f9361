// Package store is Deputy's Postgres: transactions, the event log and durable
// jobs. A step commits its result, its event and the next job together, so any
// replica can carry on from any crash. Other SQL stays with its owner.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/riverqueue/river"

	"deputy/migrations"
)

// A Clock is real time plus an offset, so that the demo, the evaluation and
// tests can skip ahead. The zero Clock tells real time.
type Clock struct{ offset atomic.Int64 }

// Now is as precise as Postgres, so a time survives being stored.
func (c *Clock) Now() time.Time {
	return time.Now().Add(time.Duration(c.offset.Load())).Truncate(time.Microsecond).UTC()
}

// Advance skips ahead.
func (c *Clock) Advance(d time.Duration) { c.offset.Add(int64(d)) }

// A Store is one replica's connection to the database.
type Store struct {
	DB *sqlx.DB
	// Quick commits without waiting for the disk. It is for bookkeeping that is
	// safe to lose in a crash of Postgres, and being apart it is never starved by DB.
	Quick *sqlx.DB
	Clock *Clock
	Log   *slog.Logger

	listener *pgxpool.Pool
	river    *river.Client[*sql.Tx]
	kinds    map[string]Kind
}

// Address reads a database_url.
func Address(url string) (pq.Config, error) {
	config, err := pq.NewConfig(url)
	if err != nil {
		// The library's error would repeat the password.
		return config, errors.New("database_url is not a Postgres address; write it like postgres://user:password@host:5432/deputy")
	}
	if !strings.Contains(url, "sslmode") && os.Getenv("PGSSLMODE") == "" {
		config.SSLMode = pq.SSLModePrefer // as psql does
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	return config, nil
}

// Open connects and migrates.
func Open(ctx context.Context, url string, clock *Clock, log *slog.Logger) (*Store, error) {
	config, err := Address(url)
	if err != nil {
		return nil, err
	}
	s := &Store{Clock: clock, Log: log, kinds: map[string]Kind{}}
	if s.DB, err = pool(config, true, 16); err != nil {
		return nil, err
	}
	if s.Quick, err = pool(config, false, 8); err != nil {
		return nil, err
	}
	if err := s.DB.PingContext(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot reach Postgres at %s:%d: %w; start it or mend database_url", config.Host, config.Port, err)
	}
	if err = migrations.Up(ctx, s.DB.DB); err != nil {
		s.Close()
		return nil, fmt.Errorf("migrate the database: %w", err)
	}
	if err = s.connectRiver(ctx, url); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func pool(config pq.Config, durable bool, size int) (*sqlx.DB, error) {
	config = config.Clone()
	if config.Runtime == nil {
		config.Runtime = map[string]string{}
	}
	config.BinaryParameters = true // one round trip for a query, not two
	if !durable {
		config.Runtime["synchronous_commit"] = "off"
	}
	// A paused replica must lose its row locks before it loses its leases.
	config.Runtime["idle_in_transaction_session_timeout"] = "10s"
	config.Runtime["tcp_user_timeout"] = "10s"
	config.Runtime["timezone"] = "UTC"
	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return nil, fmt.Errorf("database_url: %w", err)
	}
	db := sqlx.NewDb(sql.OpenDB(connector), "postgres")
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	db.SetConnMaxIdleTime(5 * time.Minute)
	return db, nil
}

// Now is the time on the store's clock.
func (s *Store) Now() time.Time { return s.Clock.Now() }

// Close drops every connection.
func (s *Store) Close() {
	if s.listener != nil {
		s.listener.Close()
	}
	s.DB.Close()
	s.Quick.Close()
}
