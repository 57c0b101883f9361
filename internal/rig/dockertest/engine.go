// Package dockertest is a strict fake of the Docker Engine API, on a socket in the test's own folder.
package dockertest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
)

// A Container is one that the engine holds. The zero State is running.
type Container struct {
	// Service is its name in the Compose project "shop", whose DependsOn label it also gets.
	Service, Image, DependsOn string
	Created                   time.Time
	State                     container.State
	Restarts                  int
	Memory                    int64
	TTY                       bool
	Log                       []string

	id, name string
}

// An Engine is the fake.
type Engine struct {
	Host string
	// OnRestart, if set before use, stands in the way of a restart.
	OnRestart func(w http.ResponseWriter, restart func())

	mu         sync.Mutex
	containers []*Container
	events     []events.Message
	restarted  []string
}

// New serves until the test ends. A request that it does not know fails the test.
func New(t testing.TB) *Engine {
	dir, err := os.MkdirTemp("", "engine") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "sock"))
	if err != nil {
		t.Fatal(err)
	}
	e, mux := &Engine{Host: "unix://" + listener.Addr().String()}, http.NewServeMux()
	mux.HandleFunc("GET /_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.47") })
	mux.HandleFunc("GET /v1.47/containers/json", e.list)
	mux.HandleFunc("GET /v1.47/containers/{id}/json", e.with(inspect))
	mux.HandleFunc("GET /v1.47/containers/{id}/logs", e.with(logs))
	mux.HandleFunc("POST /v1.47/containers/{id}/restart", e.with(e.restart))
	mux.HandleFunc("GET /v1.47/events", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("until") == "" {
			t.Error("events without until never end")
		}
		for _, event := range e.events {
			answer(w, event)
		}
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("Docker got %s %s", r.Method, r.URL)
		Refuse(w, http.StatusNotFound, "page not found")
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.mu.Lock()
		defer e.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return e
}

func answer[T any](w http.ResponseWriter, body T) { _ = json.NewEncoder(w).Encode(body) }

// Refuse answers as the engine does.
func Refuse(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	answer(w, map[string]string{"message": message})
}

// Stamp is a time as the engine writes it.
func Stamp(ago time.Duration) string { return time.Now().Add(-ago).UTC().Format(time.RFC3339Nano) }

// Up is docker compose up: it replaces the service's container with a new one.
func (e *Engine) Up(c Container) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c.Created.IsZero() {
		c.Created = time.Now().Add(-72 * time.Hour)
	}
	if c.State.Status == "" {
		c.State.Status, c.State.Running = container.StateRunning, true
	}
	if c.State.StartedAt == "" {
		c.State.StartedAt = Stamp(time.Since(c.Created))
	}
	c.id, c.name = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, c.Service, time.Now()))), "shop-"+c.Service+"-1"
	e.containers = append([]*Container{&c}, slices.DeleteFunc(e.containers, func(old *Container) bool {
		if old.name == c.name {
			attributes := old.labels()
			attributes["name"], attributes["image"] = old.name, old.Image
			e.events = append(e.events, events.Message{Type: events.ContainerEventType, Action: events.ActionDestroy, Actor: events.Actor{ID: old.id, Attributes: attributes}, Time: c.Created.Unix()})
		}
		return old.name == c.name
	})...)
}

// Restarted lists the services whose containers were restarted.
func (e *Engine) Restarted() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.restarted)
}

func (c *Container) labels() map[string]string {
	return map[string]string{"com.docker.compose.project": "shop", "com.docker.compose.service": c.Service, "com.docker.compose.oneoff": "False", "com.docker.compose.depends_on": c.DependsOn}
}

func (e *Engine) list(w http.ResponseWriter, r *http.Request) {
	found := []container.Summary{}
	for _, c := range e.containers {
		if c.State.Running || r.FormValue("all") == "1" {
			found = append(found, container.Summary{ID: c.id, Names: []string{"/" + c.name}, Image: c.Image, Created: c.Created.Unix(), Labels: c.labels(), State: c.State.Status})
		}
	}
	answer(w, found)
}

func (e *Engine) with(handle func(http.ResponseWriter, *http.Request, *Container)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, c := range e.containers {
			if id := r.PathValue("id"); c.name == id || strings.HasPrefix(c.id, id) {
				handle(w, r, c)
				return
			}
		}
		Refuse(w, http.StatusNotFound, "No such container: "+r.PathValue("id"))
	}
}

func inspect(w http.ResponseWriter, _ *http.Request, c *Container) {
	answer(w, container.InspectResponse{ID: c.id, Name: "/" + c.name, Created: c.Created.UTC().Format(time.RFC3339Nano), State: &c.State, RestartCount: c.Restarts,
		HostConfig: &container.HostConfig{Resources: container.Resources{Memory: c.Memory}},
		Config:     &container.Config{Image: c.Image, Tty: c.TTY, Labels: c.labels(), Env: []string{"TOKEN=canary"}}})
}

func logs(w http.ResponseWriter, r *http.Request, c *Container) {
	if r.FormValue("stdout")+r.FormValue("stderr") == "" {
		Refuse(w, http.StatusBadRequest, "Bad parameters: you must choose at least one stream")
		return
	}
	lines := c.Log
	if tail, err := strconv.Atoi(r.FormValue("tail")); err == nil {
		lines = lines[max(0, len(lines)-tail):]
	}
	for i, line := range lines {
		if r.FormValue("timestamps") == "1" {
			line = Stamp(time.Duration(len(lines)-i)*time.Millisecond) + " " + line
		}
		if c.TTY {
			fmt.Fprint(w, line, "\r\n")
		} else {
			fmt.Fprintf(w, "%s%s\n", binary.BigEndian.AppendUint32([]byte{byte(1 + i%2), 0, 0, 0}, uint32(len(line)+1)), line)
		}
	}
}

func (e *Engine) restart(w http.ResponseWriter, _ *http.Request, c *Container) {
	restart := func() {
		c.State, c.Restarts = container.State{Status: container.StateRunning, Running: true, StartedAt: Stamp(0), FinishedAt: Stamp(0)}, 0
		e.restarted = append(e.restarted, c.Service)
	}
	if e.OnRestart != nil {
		e.OnRestart(w, restart)
		return
	}
	restart()
	w.WriteHeader(http.StatusNoContent)
}
