// Package webtest serves a bottest world over HTTP, with the routes that serve has.
package webtest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"deputy/bot"
	"deputy/bot/server"
	"deputy/internal/rig/bottest"
	"deputy/policy"
)

// A Site is a world and its server.
type Site struct {
	*bottest.World
	Base    string
	DataDir string
}

// New starts a world, and serves it.
func New(t testing.TB, options ...bottest.Option) *Site {
	t.Helper()
	return Serve(bottest.New(t, options...), server.Config{})
}

// Serve serves a world's replica.
func Serve(w *bottest.World, c server.Config) *Site {
	w.T.Helper()
	s := &Site{World: w, DataDir: w.T.TempDir()}
	closing, cancel := context.WithCancel(context.Background())
	routes, err := server.New(closing, w.Bot, server.Options{Config: c, Version: "test", DataDir: s.DataDir})
	w.Must(err)
	listening := httptest.NewServer(routes)
	w.T.Cleanup(func() { cancel(); listening.Close() })
	s.Base = listening.URL
	return s
}

// Token makes a person's API token.
func (s *Site) Token(name string, write bool) string {
	s.T.Helper()
	_, secret, err := s.Agent.People.CreateToken(s.T.Context(), policy.Operator, policy.Token{Person: name, Write: write}, 24*time.Hour)
	s.Must(err)
	return secret
}

// Link makes a person's sign-in link.
func (s *Site) Link(name string) string {
	s.T.Helper()
	code, err := s.Agent.People.Invite(s.T.Context(), policy.Operator, name)
	s.Must(err)
	return bot.LoginLink(s.Base, "", code)
}

// An Answer is a response that was read.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	what   string
	t      testing.TB
}

// Send makes a request and follows no redirect.
func (s *Site) Send(r *http.Request) Answer {
	s.T.Helper()
	resp, err := http.DefaultTransport.RoundTrip(r)
	s.Must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	s.Must(err)
	return Answer{resp.StatusCode, resp.Header, string(body), r.Method + " " + r.URL.RequestURI(), s.T}
}

// Request prepares one, written like "GET /api/incidents".
func (s *Site) Request(line, body string) *http.Request {
	s.T.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(s.T.Context(), method, s.Base+path, strings.NewReader(body))
	s.Must(err)
	return r
}

// Call makes a request with a token, if any.
func (s *Site) Call(token, line, body string) Answer {
	s.T.Helper()
	r := s.Request(line, body)
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	return s.Send(r)
}

// Want fails unless the answer has the status and holds each text.
func (a Answer) Want(status int, texts ...string) Answer {
	a.t.Helper()
	if a.Status != status {
		a.t.Fatalf("%s answered %d, want %d: %.3000s", a.what, a.Status, status, a.Body)
	}
	for _, text := range texts {
		if !strings.Contains(a.Body, text) {
			a.t.Fatalf("%s lacks %q: %.6000s", a.what, text, a.Body)
		}
	}
	return a
}

// Decode reads an answer's JSON.
func Decode[T any](a Answer) (value T) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.Body), &value); err != nil {
		a.t.Fatalf("%s: %v: %.500s", a.what, err, a.Body)
	}
	return value
}
