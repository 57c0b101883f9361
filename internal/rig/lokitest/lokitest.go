// Package lokitest is a fake of Loki's read API that refuses what Loki refuses.
package lokitest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Server holds log lines in memory.
type Server struct {
	URL string

	mu       sync.Mutex
	entries  []entry
	tenant   string
	failures int
	status   int
	failing  string
	queries  []string
}

type entry struct {
	labels map[string]string
	at     time.Time
	line   string
}

// New starts a server, with multi-tenancy off, until the test ends.
func New(t testing.TB) *Server {
	s := &Server{}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /loki/api/v1/labels", s.handle(labelNames))
	mux.HandleFunc("GET /loki/api/v1/label/{name}/values", s.handle(labelValues))
	mux.HandleFunc("GET /loki/api/v1/query_range", s.handle(queryRange))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Add stores a line in the stream {service="..."}.
func (s *Server) Add(service string, at time.Time, line string) {
	s.AddStream(map[string]string{"service": service}, at, line)
}

// AddStream stores a line in the stream with these labels.
func (s *Server) AddStream(labels map[string]string, at time.Time, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = append(s.entries, entry{labels, at, line})
}

// RequireTenant turns multi-tenancy on, and gives every line to this tenant.
func (s *Server) RequireTenant(tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tenant = tenant
}

// Fail answers the next n requests with the status. A negative n is for ever, and 0 mends the server.
func (s *Server) Fail(n, status int) { s.FailQueries("", n, status) }

// FailQueries is Fail for the requests whose query contains text.
func (s *Server) FailQueries(text string, n, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing, s.failures, s.status = text, n, status
}

// Queries returns the query of every request so far, which is empty for one that lists labels.
func (s *Server) Queries() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.queries)
}

func (s *Server) handle(answer func(*http.Request, []entry) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.queries = append(s.queries, r.FormValue("query"))
		tenant := r.Header.Get("X-Scope-OrgID")
		if s.failures != 0 && strings.Contains(r.FormValue("query"), s.failing) {
			s.failures--
			http.Error(w, http.StatusText(s.status), s.status)
			return
		} else if s.tenant != "" && tenant == "" {
			http.Error(w, "no org id", http.StatusUnauthorized)
			return
		}
		entries, err := s.selected(r)
		if s.tenant != "" && tenant != s.tenant {
			entries = nil
		}
		var data any
		if err == nil {
			data, err = answer(r, entries)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"status": "success", "data": data})
	}
}

func (s *Server) selected(r *http.Request) ([]entry, error) {
	end, endErr := parseTime(r.FormValue("end"), time.Now())
	start, startErr := parseTime(r.FormValue("start"), end.Add(-time.Hour))
	matches, queryErr := parseQuery(r.FormValue("query"))
	switch err := errors.Join(endErr, startErr, queryErr); {
	case err != nil:
		return nil, err
	case end.Before(start):
		return nil, errors.New("end timestamp must not be before or equal to start time")
	case end.Sub(start) > 721*time.Hour:
		return nil, errors.New("the query time range exceeds the limit")
	}
	return slices.DeleteFunc(slices.Clone(s.entries), func(e entry) bool {
		return e.at.Before(start) || !e.at.Before(end) || !matches(e)
	}), nil
}

// parseTime reads an integer as Loki does, so that milliseconds land in 1970.
func parseTime(text string, absent time.Time) (time.Time, error) {
	if text == "" {
		return absent, nil
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && len(text) <= 10 {
		return time.Unix(n, 0), nil
	} else if err == nil {
		return time.Unix(0, n), nil
	}
	return time.Parse(time.RFC3339Nano, text)
}

func labelNames(_ *http.Request, entries []entry) (any, error) {
	names := map[string]string{}
	for _, e := range entries {
		maps.Copy(names, e.labels)
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func labelValues(r *http.Request, entries []entry) (any, error) {
	values := map[string]bool{}
	for _, e := range entries {
		values[e.labels[r.PathValue("name")]] = true
	}
	delete(values, "")
	return slices.Sorted(maps.Keys(values)), nil
}

func queryRange(r *http.Request, entries []entry) (any, error) {
	limit, err := strconv.Atoi(cmp.Or(r.FormValue("limit"), "100"))
	direction := strings.ToLower(cmp.Or(r.FormValue("direction"), "backward"))
	switch {
	case r.FormValue("query") == "":
		return nil, errors.New("parse error : syntax error: unexpected $end")
	case err != nil || limit <= 0:
		return nil, errors.New("limit must be a positive value")
	case limit > 5000:
		return nil, fmt.Errorf("max entries limit per query exceeded, limit > max_entries_limit (%d > 5000)", limit)
	case direction != "backward" && direction != "forward":
		return nil, fmt.Errorf("invalid direction '%s'", direction)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
	if direction == "backward" {
		slices.Reverse(entries)
	}
	type stream struct {
		Stream map[string]string `json:"stream"`
		Values [][2]string       `json:"values"`
	}
	streams, byLabels := []*stream{}, map[string]*stream{}
	for _, e := range entries[:min(limit, len(entries))] {
		key := fmt.Sprint(e.labels)
		if byLabels[key] == nil {
			byLabels[key] = &stream{Stream: e.labels}
			streams = append(streams, byLabels[key])
		}
		byLabels[key].Values = append(byLabels[key].Values, [2]string{strconv.FormatInt(e.at.UnixNano(), 10), e.line})
	}
	return map[string]any{"resultType": "streams", "result": streams}, nil
}
