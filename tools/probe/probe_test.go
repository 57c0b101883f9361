package probe

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"deputy/internal/rig"
	"deputy/tools"
)

func TestProbes(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/moved":
			http.Redirect(w, r, "/down", http.StatusFound)
		case "/hung":
			<-r.Context().Done()
		default:
			_, _ = w.Write([]byte("all ok"))
		}
	}))
	defer server.Close()
	for spelling, fault := range map[string]string{
		`BASE/up`:                              "",
		`BASE/moved`:                           "",
		`{url: "BASE/up", contains: ok}`:       "",
		`{url: "BASE/down", status: 503}`:      "",
		`BASE/down?key=hush`:                   "/down answered HTTP 503",
		`{url: "BASE/moved", status: 200}`:     "HTTP 302",
		`{url: "BASE/up", contains: ready}`:    `without "ready"`,
		`{url: "BASE/hung", timeout: 20ms}`:    "no answer within 20ms",
		"http://" + rig.FreeAddr(t) + "/?hush": "connection refused",
	} {
		var configs map[string]Config
		if err := yaml.Unmarshal([]byte("web: "+strings.Replace(spelling, "BASE", server.URL, 1)), &configs); err != nil {
			t.Fatal(spelling, err)
		}
		s, err := New(configs)
		if err != nil {
			t.Fatal(spelling, err)
		}
		criterion, _ := s.Suggest("web")
		health, _ := s.Verify(t.Context(), criterion, time.Time{}, time.Time{})
		seen, _ := s.Sweep(t.Context(), tools.Scope{Services: []string{"web", "other"}})
		if well := fault == ""; (health.State == tools.Healthy) != well || (len(seen.Findings) == 0) != well ||
			!strings.Contains(health.Detail, fault) || strings.Contains(health.Detail, "hush") {
			t.Errorf("%s: got %+v and %+v, want %q", spelling, health, seen.Findings, fault)
		}
	}
}
