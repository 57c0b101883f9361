// Package githubtest is a strict fake of the parts of GitHub's REST API that
// Deputy uses. It holds one private repository, acme/shop, with one workflow,
// rollback.yml, which takes the inputs version and operation.
package githubtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Token is the only one that the fake accepts.
const Token = "github-token-for-tests"

// A Deployment has its statuses oldest first, a second apart. Its commit's message is Subject.
type Deployment struct {
	SHA, Subject, Environment string
	At                        time.Time
	Statuses                  []string
}

// A Server is the fake. Set its fields between requests.
type Server struct {
	URL         string
	Deployments []Deployment // oldest first
	Head        string       // of main
	Disabled    bool
	Throttled   bool
	// Enterprise refuses return_run_details, and HangUp drops the connection after a dispatch.
	Enterprise, HangUp bool

	mu         sync.Mutex
	dispatches []map[string]string
}

type object = map[string]any

// New serves until the test ends, at URL and under URL/api/v3.
func New(t testing.TB) *Server {
	s, mux := &Server{Head: strings.Repeat("a", 40)}, http.NewServeMux()
	route := func(pattern string, handle func(*http.Request) (int, any)) {
		mux.HandleFunc(strings.Replace(pattern, " ", " /repos/acme/shop", 1), func(w http.ResponseWriter, r *http.Request) {
			status, body := handle(r)
			answer(w, status, body)
		})
	}
	route("GET ", func(*http.Request) (int, any) { return 200, object{"default_branch": "main"} })
	route("GET /commits/main", func(*http.Request) (int, any) { return 200, []byte(s.Head) })
	route("GET /deployments", s.deployments)
	route("GET /deployments/{id}/statuses", s.statuses)
	route("GET /compare/{range}", s.compare)
	route("GET /actions/workflows/rollback.yml", func(*http.Request) (int, any) {
		return 200, object{"state": map[bool]string{false: "active", true: "disabled_manually"}[s.Disabled]}
	})
	route("GET /actions/workflows/rollback.yml/runs", func(*http.Request) (int, any) {
		runs := []object{}
		for _, inputs := range s.dispatches {
			runs = append(runs, object{"display_title": "Roll back " + inputs["operation"]})
		}
		return 200, object{"workflow_runs": runs}
	})
	route("POST /actions/workflows/rollback.yml/dispatches", s.dispatch)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { answer(w, 404, object{"message": "Not Found"}) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch r.URL.Path = strings.TrimPrefix(r.URL.Path, "/api/v3"); {
		case r.Header.Get("Authorization") != "Bearer "+Token:
			answer(w, 401, object{"message": "Bad credentials"})
		case s.Throttled:
			w.Header().Set("X-RateLimit-Remaining", "0")
			answer(w, 403, object{"message": "API rate limit exceeded"})
		default:
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func answer(w http.ResponseWriter, status int, body any) {
	w.WriteHeader(status)
	if raw, ok := body.([]byte); ok {
		_, _ = w.Write(raw)
	} else if body != nil {
		_ = json.NewEncoder(w).Encode(body)
	}
}

// Dispatches returns the inputs of each run.
func (s *Server) Dispatches() []map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.dispatches)
}

func (s *Server) deployments(r *http.Request) (int, any) {
	found := []object{}
	for id, d := range slices.Backward(s.Deployments) {
		if env := r.FormValue("environment"); env == "" || env == d.Environment {
			found = append(found, object{"id": id, "sha": d.SHA, "environment": d.Environment, "created_at": d.At, "creator": object{"login": "sam"}})
		}
	}
	return 200, found
}

func (s *Server) statuses(r *http.Request) (int, any) {
	found := []object{}
	for id, d := range s.Deployments {
		for i, state := range slices.Backward(d.Statuses) {
			if fmt.Sprint(id) == r.PathValue("id") {
				found = append(found, object{"state": state, "created_at": d.At.Add(time.Duration(i) * time.Second)})
			}
		}
	}
	return 200, found
}

func (s *Server) compare(r *http.Request) (int, any) {
	at := func(sha string) int {
		return slices.IndexFunc(s.Deployments, func(d Deployment) bool { return d.SHA == sha })
	}
	base, head, _ := strings.Cut(r.PathValue("range"), "...")
	if at(base) < 0 || at(head) < 0 {
		return 404, object{"message": "Not Found"}
	} else if at(head) < at(base) {
		return 200, object{"status": "behind", "behind_by": at(base) - at(head)}
	}
	commits := []object{}
	for _, d := range s.Deployments[at(base)+1 : at(head)+1] {
		commits = append(commits, object{"sha": d.SHA, "commit": object{"message": d.Subject + "\n\nThe body."}})
	}
	return 200, object{"status": "ahead", "total_commits": len(commits), "commits": commits}
}

func (s *Server) dispatch(r *http.Request) (int, any) {
	var event struct {
		Ref     string
		Inputs  map[string]string
		Details bool `json:"return_run_details"`
	}
	if err := json.NewDecoder(r.Body).Decode(&event); err != nil || event.Details && s.Enterprise {
		return 422, object{"message": "Invalid request."}
	} else if event.Ref != "main" {
		return 422, object{"message": "No ref found for: " + event.Ref}
	}
	for name := range event.Inputs {
		if name != "version" && name != "operation" {
			return 422, object{"message": fmt.Sprintf("Unexpected inputs provided: [%q]", name)}
		}
	}
	if s.dispatches = append(s.dispatches, event.Inputs); s.HangUp {
		panic(http.ErrAbortHandler)
	} else if !event.Details {
		return 204, nil
	}
	return 200, object{"workflow_run_id": 7, "html_url": s.URL + "/acme/shop/actions/runs/7"}
}
