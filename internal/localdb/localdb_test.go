package localdb

import (
	"database/sql"
	"errors"
	"strings"
	"testing"

	"deputy/internal/rig"
)

func open(t *testing.T, dir string) *Server {
	t.Helper()
	s, err := Open(t.Context(), Options{Dir: dir, Scratch: true})
	if errors.Is(err, ErrNoPostgres) {
		rig.Skip(t, "%v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return s
}

func run(url, statement string) error {
	db, err := sql.Open("postgres", url)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statement)
	return err
}

func TestLastUserStopsTheServerAndTheDataStays(t *testing.T) {
	dir := t.TempDir()
	first, second := open(t, dir), open(t, dir)
	if err := errors.Join(run(first.URL("postgres"), "CREATE TABLE kept ()"), first.Close()); err != nil {
		t.Fatal(err)
	}
	if err := run(second.URL("postgres"), "TABLE kept"); err != nil {
		t.Fatalf("the server stopped under its second user: %v", err)
	}
	if err := run(strings.Replace(second.URL("postgres"), second.password, "guess", 1), "SELECT"); err == nil {
		t.Error("a wrong password was let in")
	}

	// A killed process drops its lock and leaves the server running.
	orphan, _ := second.postmaster()
	if err := second.users.Unlock(); err != nil {
		t.Fatal(err)
	}
	heir := open(t, dir)
	if pid, _ := heir.postmaster(); pid != orphan {
		t.Errorf("started process %d instead of adopting %d", pid, orphan)
	}
	if err := heir.Close(); err != nil {
		t.Fatal(err)
	}
	if run(heir.URL("postgres"), "SELECT") == nil {
		t.Error("the server outlived its last user")
	}

	again := open(t, dir)
	defer again.Close()
	if err := run(again.URL("postgres"), "TABLE kept"); err != nil {
		t.Error(err)
	}
}
