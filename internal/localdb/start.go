package localdb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"deputy/internal/phrase"
)

// A home is the folder that Postgres owns, and the account that it runs as.
type home struct {
	dir     *os.File
	path    string // as Postgres reaches it
	account *syscall.Credential
}

// openHome prepares the folder. Postgres refuses root, so root hands the folder
// to another account. That account may not be able to walk to it (under /root,
// say), so on Linux it gets the folder as an open file.
func (s *Server) openHome() (*home, error) {
	path, err := filepath.Abs(s.path("postgres"))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	h := &home{dir: dir, path: path}
	if os.Geteuid() != 0 {
		return h, nil
	}
	if runtime.GOOS == "linux" {
		h.path = "/proc/self/fd/3"
	}
	info, err := dir.Stat()
	if err != nil {
		return nil, err
	}
	owner := info.Sys().(*syscall.Stat_t)
	h.account = &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}
	if owner.Uid == 0 {
		if h.account, err = unprivileged(); err != nil {
			return nil, err
		}
	}
	return h, dir.Chown(int(h.account.Uid), int(h.account.Gid))
}

func unprivileged() (*syscall.Credential, error) {
	for _, name := range []string{"postgres", "nobody"} {
		if u, err := user.Lookup(name); err == nil {
			uid, _ := strconv.ParseUint(u.Uid, 10, 32)
			gid, _ := strconv.ParseUint(u.Gid, 10, 32)
			return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
		}
	}
	return nil, errors.New("there is no postgres or nobody account, and Postgres refuses root; run Deputy as another user")
}

func (h *home) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.ExtraFiles = "/", []*os.File{h.dir}
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC", "PATH=/usr/bin:/bin"}
	// Its own session keeps Ctrl-C from stopping it before Deputy has drained.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: h.account}
	return cmd
}

func (s *Server) start(ctx context.Context) error {
	h, err := s.openHome()
	if err != nil {
		return fmt.Errorf("prepare %s: %w", s.opts.Dir, err)
	}
	defer h.dir.Close()
	version, _ := os.ReadFile(s.path("postgres", "data", "PG_VERSION"))
	bin := s.opts.Bin
	if bin == "" {
		if bin, err = obtain(ctx, strings.TrimSpace(string(version))); err != nil {
			return err
		}
	}
	if len(version) == 0 {
		if err := s.initialise(h, bin); err != nil {
			return err
		}
	}
	if s.port == 0 {
		if s.port, err = freePort(); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(s.path("postgres.log"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := h.command(filepath.Join(bin, "postgres"), "-D", h.path+"/data", "-p", strconv.Itoa(s.port),
		"--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--max_connections=300", "--jit=off",
		"--fsync="+strconv.FormatBool(!s.opts.Scratch))
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start Postgres: %w", err)
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	for !s.answers(ctx, s.port) {
		select {
		case <-exited:
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("the built-in Postgres did not start: %s", oneLine(said))
		case <-ctx.Done():
			_ = cmd.Process.Signal(syscall.SIGINT)
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// initialise builds the cluster beside its place and then moves it there, so a crash leaves no half of one.
func (s *Server) initialise(h *home, bin string) error {
	fresh, passwordFile := s.path("postgres", "fresh"), s.path("postgres", "password")
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	// Its folder keeps other users out.
	if err := os.WriteFile(passwordFile, []byte(s.password), 0o600); err != nil {
		return err
	}
	defer os.Remove(passwordFile)
	if h.account != nil {
		if err := os.Chown(passwordFile, int(h.account.Uid), int(h.account.Gid)); err != nil {
			return err
		}
	}
	cmd := h.command(filepath.Join(bin, "initdb"), "-D", h.path+"/fresh", "--username=deputy", "--auth=scram-sha-256",
		"--pwfile="+h.path+"/password", "--encoding=UTF8", "--locale=C")
	if s.opts.Scratch {
		cmd.Args = append(cmd.Args, "--no-sync")
	}
	var said bytes.Buffer
	cmd.Stderr = &said
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("initdb in %s failed (%w): %s", s.opts.Dir, err, oneLine(said.Bytes()))
	}
	return os.Rename(fresh, s.path("postgres", "data"))
}

func oneLine(text []byte) string {
	return phrase.OneLine(string(text[max(0, len(text)-400):]))
}
