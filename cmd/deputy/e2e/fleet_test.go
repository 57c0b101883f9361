package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A fleet is many unrelated services, s0 and up. Each fails its probe until it is restarted.
type fleet struct {
	*httptest.Server
	size int
	// delay holds up every probe.
	delay atomic.Int64

	mu       sync.Mutex
	restarts map[string][]time.Time
}

func newFleet(t testing.TB, size int) *fleet {
	f, mux := &fleet{size: size, restarts: map[string][]time.Time{}}, http.NewServeMux()
	mux.HandleFunc("GET /health/{service}", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(time.Duration(f.delay.Load())):
		case <-r.Context().Done():
		}
		if len(f.restarted(r.PathValue("service"))) == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("POST /restart/{service}", func(_ http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.restarts[r.PathValue("service")] = append(f.restarts[r.PathValue("service")], time.Now())
	})
	f.Server = httptest.NewServer(mux)
	t.Cleanup(f.Close)
	return f
}

func (f *fleet) restarted(service string) []time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.restarts[service]
}

// services is the configuration's section. Service i belongs to team i modulo teams.
func (f *fleet) services(teams int) string {
	var section strings.Builder
	section.WriteString("\nservices:\n")
	for i := range f.size {
		fmt.Fprintf(&section, "  s%[1]d: {team: t%[2]d, probe: %[3]s/health/s%[1]d, actions: {restart: {http: {url: %[3]s/restart/s%[1]d}}}}\n", i, i%teams, f.URL)
	}
	return section.String()
}

// routes gives each team its own channel on both platforms.
func routes(teams int) string {
	var section strings.Builder
	section.WriteString("\nroutes:\n")
	for i := range teams {
		fmt.Fprintf(&section, "  - {team: t%[1]d, slack: C0TEAM%[1]d, discord: \"1100000000000100%03[1]d\"}\n", i)
	}
	return section.String()
}
