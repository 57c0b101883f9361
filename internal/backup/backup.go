// Package backup saves and loads Deputy's database with Postgres's own pg_dump and pg_restore.
package backup

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/lib/pq"

	"deputy/internal/localdb"
	"deputy/internal/store"
)

// A server is a database, and the programs that match its version.
type server struct {
	pq.Config
	bin    string
	tables int
}

func inspect(ctx context.Context, url string) (s server, err error) {
	if s.Config, err = store.Address(url); err != nil {
		return s, err
	}
	connector, err := pq.NewConnectorConfig(s.Config)
	if err != nil {
		return s, err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	var major string
	if err := db.QueryRowContext(ctx, `
		SELECT current_setting('server_version_num')::int / 10000, count(*) FROM pg_tables WHERE schemaname = current_schema`).Scan(&major, &s.tables); err != nil {
		return s, fmt.Errorf("cannot reach Postgres at %s:%d: %w", s.Host, s.Port, err)
	}
	s.bin, _ = localdb.Programs(major) // with none, the client programs on PATH are tried
	return s, nil
}

// command keeps the password off the command line, where other users could read it.
func (s server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, program), append(args, "--no-password", "--no-owner", "--no-privileges", "--dbname=")...)
	cmd.Env = append(os.Environ(), fmt.Sprint("PGPORT=", s.Port))
	for name, value := range map[string]string{"PGHOST": s.Host, "PGDATABASE": s.Database, "PGUSER": s.User, "PGPASSWORD": s.Password,
		"PGSSLMODE": string(s.SSLMode), "PGSSLROOTCERT": s.SSLRootCert, "PGSSLCERT": s.SSLCert, "PGSSLKEY": s.SSLKey} {
		if value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

func run(cmd *exec.Cmd) error {
	var said bytes.Buffer
	cmd.Stderr = &said
	err := cmd.Run()
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%s is not installed; install Postgres's client programs, at the server's version or later", cmd.Args[0])
	} else if err != nil {
		return fmt.Errorf("%s (%w)", strings.TrimSpace(said.String()), err)
	}
	return nil
}

// Save writes one snapshot to a new file that only its owner can read.
func Save(ctx context.Context, url, path string) error {
	s, err := inspect(ctx, url)
	if err != nil {
		return err
	} else if s.tables == 0 {
		return errors.New("the database is empty, so there is nothing to back up; check --config")
	} else if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup replaces nothing; choose another name", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	cmd := s.command(ctx, "pg_dump", "--format=custom")
	cmd.Stdout = draft
	if err := errors.Join(run(cmd), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// Load restores a file into an empty database, whole or not at all.
func Load(ctx context.Context, url, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	s, err := inspect(ctx, url)
	if err != nil {
		return err
	} else if s.tables > 0 {
		return errors.New("the database is not empty, and a restore replaces nothing; point database_url or data_dir at a new one")
	}
	cmd := s.command(ctx, "pg_restore", "--single-transaction", "--no-comments")
	cmd.Stdin = file
	return run(cmd)
}
