package loki

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/internal/rig/lokitest"
	"deputy/tools"
)

var alertAt = time.Date(2026, 3, 1, 3, 5, 0, 0, time.UTC)

func scopeOf(services ...string) tools.Scope {
	return tools.Scope{Services: services, From: alertAt.Add(-time.Hour), AlertAt: alertAt, To: alertAt.Add(time.Minute)}
}

func connect(t *testing.T, e remote.Endpoint) (*lokitest.Server, *Source) {
	t.Helper()
	server := lokitest.New(t)
	e.URL = server.URL
	s, err := New(Config{Endpoint: e})
	if err != nil {
		t.Fatal(err)
	}
	return server, s
}

func TestAChattyServiceHidesNothing(t *testing.T) {
	server, s := connect(t, remote.Endpoint{LinkURL: "https://grafana.example.com"})
	onset := alertAt.Add(-3 * time.Minute)
	for at := alertAt.Add(-10 * time.Minute); at.Before(alertAt.Add(time.Minute)); at = at.Add(50 * time.Millisecond) {
		server.Add("web", at, "GET / 200")
	}
	server.Add("pay", onset.Add(-30*time.Minute), "started")
	server.Add("pay", onset.Add(time.Second), "pool exhausted")

	o, err := s.Sweep(t.Context(), scopeOf("web", "ghost"))
	if err != nil {
		t.Fatal(err)
	}
	for _, service := range []string{"web", "pay"} {
		for _, before := range []bool{true, false} {
			if !slices.ContainsFunc(o.Logs, func(l incident.LogLine) bool { return l.Service == service && l.At.Before(onset) == before }) {
				t.Errorf("%s has no line with before=%v", service, before)
			}
		}
	}
	want := []incident.Gap{{Source: "loki", Reason: "read only a sample of the logs of web", Cut: true}, {Source: "loki", Reason: "no logs for ghost"}}
	if !slices.Equal(o.Gaps, want) || len(o.Logs) > 2500 || len(server.Queries()) > 10 {
		t.Errorf("got gaps %v, %d lines and %d requests", o.Gaps, len(o.Logs), len(server.Queries()))
	}
	if link := o.Logs[0].Origin.Link; !strings.HasPrefix(link, "https://grafana.example.com/explore?") {
		t.Errorf("the link is %q", link)
	}
}

func TestSweepStaysInTheNamespace(t *testing.T) {
	server, s := connect(t, remote.Endpoint{})
	for _, namespace := range []string{"shop", "staging"} {
		server.AddStream(map[string]string{"namespace": namespace, "pod": "cart-7d9f8b6c5-x2x4z"}, alertAt, namespace)
	}
	server.AddStream(map[string]string{"namespace": "shop", "pod": "cart-db-0"}, alertAt, "another workload")
	scope := scopeOf("cart")
	scope.Labels = map[string]string{"namespace": "shop"}
	o, err := s.Sweep(t.Context(), scope)
	if err != nil || len(o.Logs) != 2 || o.Logs[0].Text != "shop" || o.Logs[1].Service != "cart-db" {
		t.Errorf("got %v and error %v", o.Logs, err)
	}
}

func TestAFailureIsNeverAnEmptyLog(t *testing.T) {
	server, s := connect(t, remote.Endpoint{})
	server.Add("web", alertAt, "fine")
	server.Add("pay", alertAt, "fine")
	server.FailQueries("pay", -1, http.StatusServiceUnavailable)
	if o, err := s.Sweep(t.Context(), scopeOf()); err != nil || len(o.Logs) != 1 || !strings.HasPrefix(o.Gaps[0].Reason, "could not read the logs of pay: HTTP 503") {
		t.Errorf("got %+v and error %v", o, err)
	}
	server.Fail(-1, http.StatusBadGateway)
	if _, err := s.Sweep(t.Context(), scopeOf()); err == nil {
		t.Error("a server that is down gave no error")
	}
	server.Fail(0, 0)
	server.RequireTenant("shop")
	if err := s.Check(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "check tenant") {
		t.Errorf("got %v", err)
	}
}

func TestSearchGivesTheNewestOldestFirst(t *testing.T) {
	server, s := connect(t, remote.Endpoint{})
	for i := range 5 {
		server.AddStream(map[string]string{"app": "web", "pod": fmt.Sprint("web-", i%2)}, alertAt.Add(time.Duration(i)*time.Second), fmt.Sprint("Timeout ", i))
	}
	server.AddStream(map[string]string{"app": "web"}, alertAt.Add(time.Minute), "fine")
	lines, cut, err := s.Search(t.Context(), scopeOf(), "web", "TIMEOUT", 3)
	if err != nil || !cut || len(lines) != 3 || lines[0].Text != "Timeout 2" || lines[2].Text != "Timeout 4" {
		t.Errorf("got %v, cut %v and error %v", lines, cut, err)
	}
}

func TestTextIsNeverAQuery(t *testing.T) {
	server, s := connect(t, remote.Endpoint{})
	n := 0
	rapid.Check(t, func(t *rapid.T) {
		n++
		text := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.StringMatching("[\"`\\\\.*|{}()]{1,8}")).Draw(t, "text")
		service := fmt.Sprint(text, n)
		server.Add(service, alertAt, "a "+text)
		server.Add(service, alertAt, "")
		if lines, _, err := s.Search(t.Context(), scopeOf(), service, text, 10); err != nil || len(lines) != 1 {
			t.Fatalf("got %v and error %v", lines, err)
		}
	})
}
