// Package pagerdutytest is a strict stand-in for PagerDuty's REST and Events
// APIs, for the real client library to talk to, and builds its signed webhooks.
package pagerdutytest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The credentials that the server accepts.
const (
	APIKey     = "u+pagerdutytest00001"
	From       = "oncall@example.com"
	RoutingKey = "0123456789abcdef0123456789abcdef"
)

// An Incident is a PagerDuty incident with one alert.
type Incident struct {
	ID, Title, Service string
	Urgency, Priority  string // default high, and none
	CreatedAt          time.Time
	AlertKey           string
	Details            json.RawMessage // the alert's custom_details

	Notes []string
}

// An Event is what the Events API accepted.
type Event struct {
	RoutingKey string `json:"routing_key"`
	Action     string `json:"event_action"`
	DedupKey   string `json:"dedup_key"`
	ClientURL  string `json:"client_url"`
	Payload    struct{ Summary, Source, Severity string }
}

// A Server serves both APIs at URL.
type Server struct {
	URL string

	mu        sync.Mutex
	incidents map[string]*Incident
	events    []Event
	failures  []int
}

type object = map[string]any

// New starts a server on loopback, until the test ends.
func New(t testing.TB) *Server {
	s := &Server{incidents: map[string]*Incident{}}
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (int, object){
		"GET /abilities":             func(*http.Request) (int, object) { return http.StatusOK, object{"abilities": []string{"teams"}} },
		"GET /incidents/{id}":        s.read,
		"GET /incidents/{id}/alerts": s.alerts,
		"POST /incidents/{id}/notes": s.note,
		"POST /v2/enqueue":           s.enqueue,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			status, body := s.admit(r)
			if status == 0 {
				status, body = handle(r)
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)
	s.URL = web.URL
	return s
}

// Add makes an incident exist.
func (s *Server) Add(i Incident) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incidents[i.ID] = &i
}

// Incident returns an incident as it is now, with its notes.
func (s *Server) Incident(id string) Incident {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.incidents[id]; i != nil {
		return *i
	}
	return Incident{}
}

// Events returns what the Events API has accepted.
func (s *Server) Events() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.events)
}

// Fail answers the next requests with these statuses, one each.
func (s *Server) Fail(statuses ...int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, statuses...)
}

func refuse(status, code int, message string) (int, object) {
	return status, object{"error": object{"code": code, "message": message}}
}

func (s *Server) admit(r *http.Request) (int, object) {
	switch id := r.PathValue("id"); {
	case len(s.failures) > 0:
		defer func() { s.failures = s.failures[1:] }()
		return refuse(s.failures[0], 2020, http.StatusText(s.failures[0]))
	case r.URL.Path == "/v2/enqueue":
	case r.Header.Get("Authorization") != "Token token="+APIKey:
		return refuse(http.StatusUnauthorized, 2006, "Authentication failed")
	case !strings.Contains(r.Header.Get("Accept"), "version=2"):
		return refuse(http.StatusBadRequest, 2001, "Accept must name version 2")
	case r.Method != http.MethodGet && r.Header.Get("From") != From:
		return refuse(http.StatusBadRequest, 2001, "Requester User Not Found")
	case id != "" && s.incidents[id] == nil:
		return refuse(http.StatusNotFound, 2100, "Not Found")
	}
	return 0, nil
}

func (s *Server) read(r *http.Request) (int, object) {
	i := s.incidents[r.PathValue("id")]
	return http.StatusOK, object{"incident": object{"id": i.ID, "title": i.Title, "status": "triggered"}}
}

func (s *Server) alerts(r *http.Request) (int, object) {
	i := s.incidents[r.PathValue("id")]
	return http.StatusOK, object{"more": false, "alerts": []object{{"id": "A" + i.ID, "type": "alert", "status": "triggered",
		"alert_key": i.AlertKey, "body": object{"type": "alert_body", "details": i.Details}}}}
}

func (s *Server) note(r *http.Request) (int, object) {
	var body struct{ Note struct{ Content string } }
	if json.NewDecoder(r.Body).Decode(&body) != nil || body.Note.Content == "" {
		return refuse(http.StatusBadRequest, 2001, "Content cannot be empty")
	}
	i := s.incidents[r.PathValue("id")]
	i.Notes = append(slices.Clip(i.Notes), body.Note.Content)
	return http.StatusCreated, object{"note": object{"id": "PNOTE01", "content": body.Note.Content}}
}

func (s *Server) enqueue(r *http.Request) (int, object) {
	var e Event
	valid := json.NewDecoder(r.Body).Decode(&e) == nil && e.RoutingKey == RoutingKey && len(e.DedupKey) <= 255
	if p := e.Payload; e.Action == "trigger" {
		valid = valid && p.Summary != "" && len(p.Summary) <= 1024 && p.Source != "" && slices.Contains([]string{"critical", "error", "warning", "info"}, p.Severity)
	} else {
		valid = valid && e.DedupKey != "" && (e.Action == "resolve" || e.Action == "acknowledge")
	}
	if !valid {
		return http.StatusBadRequest, object{"status": "invalid event", "message": "Event object is invalid"}
	}
	s.events = append(s.events, e)
	return http.StatusAccepted, object{"status": "success", "message": "Event processed", "dedup_key": e.DedupKey}
}
