// Package pgtest gives each test its own database on one real Postgres. A
// package that uses it needs: func TestMain(m *testing.M) { pgtest.Main(m) }
package pgtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"deputy/internal/localdb"
	"deputy/internal/rig"
	"deputy/internal/store"
	"deputy/migrations"
)

var (
	dir     string
	server  *localdb.Server
	admin   *sql.DB
	counter atomic.Int64
)

// Main runs the tests and then removes the server.
func Main(m *testing.M) {
	m.Run()
	if server != nil {
		_ = server.Close()
	}
	_ = os.RemoveAll(dir)
}

var start = sync.OnceValue(func() (err error) {
	if dir, err = os.MkdirTemp("", "deputy-pgtest"); err != nil {
		return err
	}
	if server, err = localdb.Open(context.Background(), localdb.Options{Dir: dir, Scratch: true}); err != nil {
		return err
	}
	if admin, err = sql.Open("postgres", server.URL("postgres")); err != nil {
		return err
	}
	if _, err := admin.Exec("CREATE DATABASE migrated"); err != nil {
		return err
	}
	template, err := sql.Open("postgres", server.URL("migrated"))
	if err != nil {
		return err
	}
	defer template.Close()
	return migrations.Up(context.Background(), template)
})

// URL returns the address of a new database with Deputy's schema.
func URL(t testing.TB) string { return create(t, "migrated") }

// EmptyURL returns the address of a new database with nothing in it.
func EmptyURL(t testing.TB) string { return create(t, "template0") }

func create(t testing.TB, template string) string {
	t.Helper()
	started(t, start())
	name := fmt.Sprintf("test%d", counter.Add(1))
	if _, err := admin.Exec("CREATE DATABASE " + name + " TEMPLATE " + template); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = admin.Exec("DROP DATABASE " + name + " WITH (FORCE)") })
	return server.URL(name)
}

// Own starts a Postgres that the test may crash.
func Own(t testing.TB) *localdb.Server {
	return open(t, localdb.Options{Dir: t.TempDir(), Scratch: true})
}

// Durable starts a Postgres that waits for the disk, as benchmarks must.
func Durable(t testing.TB) *localdb.Server { return open(t, localdb.Options{Dir: t.TempDir()}) }

func open(t testing.TB, o localdb.Options) *localdb.Server {
	t.Helper()
	own, err := localdb.Open(t.Context(), o)
	started(t, err)
	t.Cleanup(func() { _ = own.Close() })
	return own
}

func started(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, localdb.ErrNoPostgres) {
		rig.Skip(t, "%v", err)
	} else if err != nil {
		t.Fatal(err)
	}
}

// Store opens a replica's store on a database, until the test ends.
func Store(t testing.TB, url string, clock *store.Clock) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), url, clock, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Run runs a replica's loop until the test ends or stop is called.
func Run(t testing.TB, loop func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- loop(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Cut makes a database refuse every connection, old and new, until restore is called.
func Cut(t testing.TB, db *store.Store) (restore func()) {
	t.Helper()
	var name string
	if err := db.DB.Get(&name, "SELECT current_database()"); err != nil {
		t.Fatal(err)
	}
	run := func(statement string, args ...any) {
		if _, err := admin.Exec(statement, args...); err != nil {
			t.Fatal(err)
		}
	}
	run("ALTER DATABASE " + name + " ALLOW_CONNECTIONS false")
	run("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1", name)
	return func() { run("ALTER DATABASE " + name + " ALLOW_CONNECTIONS true") }
}
