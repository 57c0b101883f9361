// Package deputytest runs the built binary, as an operator would. A package
// that uses it needs: func TestMain(m *testing.M) { deputytest.Main(m) }
package deputytest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"deputy/internal/rig"
	"deputy/internal/rig/pgtest"
)

var (
	buildDir string
	build    sync.Once
	built    error
)

// Main runs the tests, and then removes the binary and the shared Postgres.
func Main(m *testing.M) {
	pgtest.Main(m)
	_ = os.RemoveAll(buildDir)
}

// Binary builds deputy once and returns its path. DEPUTY_TEST_BINARY names one that is already built.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("DEPUTY_TEST_BINARY"); path != "" {
		return path
	}
	root := rig.Root(t)
	build.Do(func() {
		if buildDir, built = os.MkdirTemp("", "deputy-binary"); built != nil {
			return
		}
		cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", buildDir, "./cmd/deputy")
		cmd.Dir = root
		if out, err := cmd.CombinedOutput(); err != nil {
			built = fmt.Errorf("go build: %w\n%s", err, out)
		}
	})
	if built != nil {
		t.Fatal(built)
	}
	return filepath.Join(buildDir, "deputy")
}

// An Install is a home folder with a deputy.yaml in it. No key or database of the developer's reaches it.
type Install struct {
	T   testing.TB
	Dir string
	Env []string
}

// New writes a configuration, to which a listen line is added. Without database_url, Deputy runs its own Postgres.
func New(t testing.TB, config string) *Install {
	t.Helper()
	in := &Install{T: t, Dir: t.TempDir()}
	in.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + in.Dir, "LISTEN=127.0.0.1:0"}
	in.Write("deputy.yaml", "listen: ${LISTEN}\n"+config)
	return in
}

// Write puts a file in the folder and returns its path.
func (in *Install) Write(name, content string) string {
	in.T.Helper()
	path := filepath.Join(in.Dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		in.T.Fatal(err)
	}
	return path
}

// Command prepares one.
func (in *Install) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(Binary(in.T), args...)
	cmd.Dir, cmd.Env = in.Dir, append([]string{}, in.Env...)
	return cmd
}

// Try runs a command to its end.
func (in *Install) Try(args ...string) (stdout, stderr string, code int) {
	in.T.Helper()
	var out, said bytes.Buffer
	cmd := in.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &said
	if err := cmd.Run(); cmd.ProcessState == nil {
		in.T.Fatal(err)
	}
	return out.String(), said.String(), cmd.ProcessState.ExitCode()
}

// Run runs a command that must succeed, and returns its standard output.
func (in *Install) Run(args ...string) string {
	in.T.Helper()
	stdout, stderr, code := in.Try(args...)
	if code != 0 {
		in.T.Fatalf("deputy %s exited with %d: %s", strings.Join(args, " "), code, stderr)
	}
	return stdout
}

// A Replica is a running deputy serve.
type Replica struct {
	URL     string
	Process *os.Process

	t      testing.TB
	log    string
	exited chan struct{}
	state  *os.ProcessState
}

// Serve starts a replica on an address, or on a free one, and waits until it is ready.
func (in *Install) Serve(addr string) *Replica {
	in.T.Helper()
	if addr == "" {
		addr = rig.FreeAddr(in.T)
	}
	log, err := os.CreateTemp(in.Dir, "serve-*.log")
	if err != nil {
		in.T.Fatal(err)
	}
	defer log.Close()
	cmd := in.Command("serve")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "LISTEN="+addr), log, log
	if err := cmd.Start(); err != nil {
		in.T.Fatal(err)
	}
	r := &Replica{URL: "http://" + addr, Process: cmd.Process, t: in.T, log: log.Name(), exited: make(chan struct{})}
	go func() { _ = cmd.Wait(); r.state = cmd.ProcessState; close(r.exited) }()
	in.T.Cleanup(func() {
		r.Stop()
		if _, race, found := strings.Cut(r.Log(), "WARNING: DATA RACE"); found {
			in.T.Errorf("the binary has a data race: %.4000s", race)
		}
		if in.T.Failed() {
			said := r.Log()
			in.T.Logf("deputy serve said:\n%s", said[max(0, len(said)-6000):])
		}
	})
	rig.Eventually(in.T, "deputy serve", func() bool {
		if !r.Running() {
			in.T.Fatal("deputy serve exited")
		}
		status, _ := r.Request(http.MethodGet, "/readyz", "", "")
		return status == http.StatusOK
	})
	return r
}

// Log is what the replica has written.
func (r *Replica) Log() string {
	said, _ := os.ReadFile(r.log)
	return string(said)
}

// Stop sends SIGTERM, waits, and returns the exit code.
func (r *Replica) Stop() int {
	_ = r.Process.Signal(syscall.SIGCONT)
	_ = r.Process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(time.Minute, r.Kill).Stop()
	<-r.exited
	return r.state.ExitCode()
}

// Running reports whether the process is still there.
func (r *Replica) Running() bool {
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// Kill is kill -9.
func (r *Replica) Kill() {
	_ = r.Process.Kill()
	<-r.exited
}

// Request calls the replica with a bearer token, if any. The status is 0 if it did not answer.
func (r *Replica) Request(method, path, token, body string) (status int, answer string) {
	req, err := http.NewRequest(method, r.URL+path, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	if req.Header.Set("Content-Type", "application/json"); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return Do(req)
}

// Do sends a request. The status is 0 if there was no answer.
func Do(req *http.Request) (status int, answer string) {
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}
