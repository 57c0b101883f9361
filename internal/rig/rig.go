// Package rig is what tests share for finding outside data and starting real
// servers. Its subpackages each run or fake one service, on loopback.
package rig

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Skip skips a test whose server or data is absent. With DEPUTY_TEST_STRICT set, it fails instead.
func Skip(t testing.TB, format string, a ...any) {
	t.Helper()
	if os.Getenv("DEPUTY_TEST_STRICT") != "" {
		t.Fatalf(format, a...)
	}
	t.Skipf(format, a...)
}

// Root returns the folder that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("no go.mod above the working directory")
	return ""
}

// Shared returns a path under ../shared, which holds other people's data and specs.
func Shared(t testing.TB, path ...string) string {
	t.Helper()
	full := filepath.Join(append([]string{filepath.Dir(Root(t)), "shared"}, path...)...)
	if _, err := os.Stat(full); err != nil {
		Skip(t, "%s is absent; docs/development.md lists the public data that belongs there", full)
	}
	return full
}

// Program finds a server under one of its names: in the conda environment env
// that .ci/install makes, or else on PATH.
func Program(t testing.TB, env string, names ...string) string {
	t.Helper()
	for _, name := range names {
		for _, candidate := range []string{filepath.Join("/opt/deputy-test", env, "bin", name), name} {
			if path, err := exec.LookPath(candidate); err == nil {
				return path
			}
		}
	}
	Skip(t, "%s is not installed; .ci/install gets it", names[0])
	return ""
}

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// Start runs a server until the test ends or stop is called, and shows the end of its output if the test failed.
func Start(t testing.TB, cmd *exec.Cmd) (stop func()) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		kill := time.AfterFunc(5*time.Second, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		kill.Stop()
		log.Close()
		if out, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s said:\n%s", filepath.Base(cmd.Path), out[max(0, len(out)-4000):])
		}
	})
	t.Cleanup(stop)
	return stop
}

// Eventually waits for something outside the test's control. Its limit only ends a hang.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for wait := time.Millisecond; !done(); wait = min(wait*2, 50*time.Millisecond) {
		select {
		case <-ctx.Done():
			t.Fatalf("gave up waiting for %s", what)
		case <-time.After(wait):
		}
	}
}
