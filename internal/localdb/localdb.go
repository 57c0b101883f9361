// Package localdb runs Deputy's own Postgres from the programs on the machine.
//
// Every process that uses a data folder holds a shared lock on it. The first one
// in starts the server, the others join it, and the last one out stops it. A
// server whose users were killed is adopted by the next. It listens on loopback
// and wants a password that only the folder's owner can read.
package localdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	_ "github.com/lib/pq" // to see whether the server answers
)

// Options choose the data folder and how it is run.
type Options struct {
	Dir string
	// Scratch turns off fsync, for data that is thrown away.
	Scratch bool
	// Bin is the folder of the Postgres programs. By default they are looked for.
	Bin string
}

// A Server is this process's share of a running Postgres.
type Server struct {
	opts     Options
	turn     *flock.Flock // held while starting or stopping
	users    *flock.Flock
	password string
	port     int
}

// Open starts the Postgres in a folder, or joins it if it is running.
func Open(ctx context.Context, opts Options) (*Server, error) {
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w; set data_dir or database_url", err)
	}
	s := &Server{opts: opts}
	s.turn, s.users = flock.New(s.path("start.lock")), flock.New(s.path("users.lock"))
	if err := s.Revive(ctx); err != nil {
		_ = s.users.Unlock()
		return nil, err
	}
	return s, nil
}

// Revive starts the server if it is not running, on the port that this process knows.
func (s *Server) Revive(ctx context.Context) error {
	if _, err := s.turn.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return fmt.Errorf("cannot lock the data folder: %w; set data_dir or database_url", err)
	}
	defer func() { _ = s.turn.Unlock() }()
	if err := s.users.RLock(); err != nil {
		return err
	}
	if err := s.readPassword(); err != nil {
		return err
	}
	if pid, port := s.postmaster(); pid != 0 && syscall.Kill(pid, 0) == nil && s.answers(ctx, port) {
		s.port = port
		return nil
	}
	return s.start(ctx)
}

// URL returns the address of a database on the server. "postgres" always exists.
func (s *Server) URL(database string) string { return s.url(s.port, database) }

func (s *Server) url(port int, database string) string {
	return fmt.Sprintf("postgres://deputy:%s@127.0.0.1:%d/%s?sslmode=disable", s.password, port, database)
}

// Close gives up this process's share, and stops the server if it was the last.
func (s *Server) Close() error {
	if err := s.turn.Lock(); err != nil {
		return err
	}
	defer func() { _ = s.turn.Unlock() }()
	if err := s.users.Unlock(); err != nil {
		return err
	}
	if last, err := s.users.TryLock(); err != nil || !last {
		return err
	}
	defer func() { _ = s.users.Unlock() }()
	return s.Stop()
}

// Stop shuts the server down, whoever uses it.
func (s *Server) Stop() error {
	pid, _ := s.postmaster()
	if pid == 0 {
		return nil
	}
	signal := syscall.SIGINT
	if s.opts.Scratch {
		signal = syscall.SIGQUIT // skips the checkpoint
	}
	if err := syscall.Kill(pid, signal); errors.Is(err, syscall.ESRCH) {
		return nil
	} else if err != nil {
		return fmt.Errorf("stop Postgres: %w", err)
	}
	for range 6000 {
		if pid, _ := s.postmaster(); pid == 0 {
			return nil
		}
		time.Sleep(5 * time.Millisecond)
	}
	return fmt.Errorf("the built-in Postgres (process %d) did not stop within 30 s", pid)
}

func (s *Server) path(name ...string) string {
	return filepath.Join(append([]string{s.opts.Dir}, name...)...)
}

func (s *Server) readPassword() error {
	stored, err := os.ReadFile(s.path("password"))
	if errors.Is(err, os.ErrNotExist) {
		stored = []byte(rand.Text())
		err = os.WriteFile(s.path("password"), stored, 0o600)
	}
	s.password = string(stored)
	return err
}

// postmaster reads the server's process id and port from its own lock file.
func (s *Server) postmaster() (pid, port int) {
	text, _ := os.ReadFile(s.path("postgres", "data", "postmaster.pid"))
	lines := strings.Split(string(text), "\n")
	if len(lines) < 4 {
		return 0, 0
	}
	pid, _ = strconv.Atoi(lines[0])
	port, _ = strconv.Atoi(lines[3])
	return max(pid, 0), port
}

func (s *Server) answers(ctx context.Context, port int) bool {
	db, err := sql.Open("postgres", s.url(port, "postgres")+"&connect_timeout=5")
	if err != nil {
		return false
	}
	defer db.Close()
	return db.PingContext(ctx) == nil
}

func freePort() (int, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port, nil
}
