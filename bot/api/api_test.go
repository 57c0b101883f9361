package api_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"deputy/agent"
	"deputy/agent/model"
	"deputy/agent/model/qwen"
	"deputy/bot"
	"deputy/internal/audit"
	"deputy/internal/incident"
	"deputy/internal/rig"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/webtest"
	"deputy/policy"
)

func TestAScriptTakesAnIncidentThroughTheGate(t *testing.T) {
	s := webtest.New(t)
	s.Break()
	dana := s.Token("dana", true)
	s.Call(dana, "GET /api/incidents?state=open&service=storefront&env=prod", "").Want(200, `"id":1`)
	s.Call(dana, "GET /api/incidents/inc-1/evidence", "").Want(200, "metric_probe")
	s.Call(dana, "GET /api/incidents/1/actions?service=checkout", "").Want(200, `"action":"restart"`)
	pending := webtest.Decode[struct{ Proposals []agent.Approval }](s.Call(dana, "GET /api/proposals", "").Want(200, "/checkout/rollback")).Proposals
	if len(pending) != 1 || !pending[0].MayApprove {
		t.Fatalf("pending: %+v", pending)
	}
	approve := "POST /api/proposals/" + pending[0].ID + "/approve"
	s.Call(dana, approve, "").Want(200, `"approved":true`)
	s.Call(dana, approve, "").Want(409, "already approved")
	s.Pass(2 * time.Minute)
	s.WantWrites("checkout rollback")
	s.WantChat("audit head ")
	s.Call(dana, "POST /api/incidents/1/feedback", `{"look":1,"right":true}`).Want(204)
	s.Call(dana, "GET /api/incidents/INC-1", "").Want(200, `"outcome":"recovered"`, `"via":"api"`)
	s.Call(dana, "GET /api/incidents/1/replay", "").Want(200, `"kind":"evidence"`, "dana approved")
	s.Call(dana, "GET /api/incidents/1/rerun", "").Want(200, `"differences":[]`)
	s.Call(dana, "GET /api/incidents/1/postmortem", "").Want(200, "# INC-1")
	s.Call(dana, "GET /api/status", "").Want(200, `"name":"slack","state":"ok"`)
	stats := webtest.Decode[agent.Stats](s.Call(dana, "GET /api/stats", "").Want(200))
	if stats.Incidents != 1 || stats.Recovered != 1 || stats.Right != 1 || stats.Open != 0 || stats.ToDiagnose < 60 || stats.ToRecover < stats.ToDiagnose+30 {
		t.Fatalf("stats: %+v", stats)
	}
}

func TestPagesCoverEachIncidentOnce(t *testing.T) {
	s := webtest.New(t)
	ray := s.Token("ray", true)
	for i := range 5 {
		s.Call(ray, "POST /api/incidents", fmt.Sprintf("\ufeff"+`{"text":"problem %d","severity":"P1"}`, i)).Want(201, `"severity":"critical"`)
	}
	var seen []incident.ID
	for query := ""; ; {
		page := webtest.Decode[struct {
			Incidents []incident.Incident
			Next      int
		}](s.Call(ray, "GET /api/incidents?limit=2"+query, "").Want(200))
		for _, inc := range page.Incidents {
			seen = append(seen, inc.ID)
		}
		if query = fmt.Sprint("&before=", page.Next); page.Next == 0 {
			break
		}
	}
	if fmt.Sprint(seen) != "[INC-5 INC-4 INC-3 INC-2 INC-1]" {
		t.Fatal(seen)
	}
	s.Call(ray, "GET /api/incidents?state=resolved", "").Want(200, `"incidents":[]`)
}

func TestRunbooksLessonsAndPeople(t *testing.T) {
	s := webtest.New(t)
	dana, ada := s.Token("dana", true), s.Token("ada", true)
	s.Call(dana, "PUT /api/runbooks/disk.md", "# Disk full\nDelete the old snapshots.").Want(200, "Disk full")
	s.Call(dana, "GET /api/runbooks/search?q=snapshots", "").Want(200, "disk.md")
	s.Call(dana, "GET /api/runbooks/disk.md", "").Want(200, "old snapshots")
	s.Call(dana, "DELETE /api/runbooks/disk.md", "").Want(204)
	s.Call(dana, "GET /api/runbooks", "").Want(200, `"runbooks":[]`)
	s.Call(dana, "POST /api/lessons", `{"text":"checkout needs a warm cache"}`).Want(201)
	s.Call(dana, "DELETE /api/lessons/1", "").Want(204)
	s.Call(dana, "GET /api/lessons?retracted=true", "").Want(200, `"retracted_by":"dana"`)
	s.Call(ada, "POST /api/people", `{"name":"Eve Ng","discord":"42"}`).Want(204)
	s.Call(ada, "POST /api/people/eve%20ng/roles", `{"role":"owner","service":"checkout"}`).Want(204)
	s.Call(ada, "POST /api/people/ada/roles", `{"role":"owner"}`).Want(403, "themselves")
	s.Call(dana, "GET /api/people", "").Want(200, `{"role":"owner","service":"checkout"}`)
	s.Call(ada, "POST /api/freeze", "").Want(204)
	s.Call(ada, "DELETE /api/freeze", "").Want(204)
}

func TestBadRequestsNameTheField(t *testing.T) {
	s := webtest.New(t)
	s.Break()
	dana := s.Token("dana", true)
	for _, c := range []struct {
		line, body string
		status     int
		names      string
	}{
		{"GET /api/incidents?limit=0", "", 422, "query.limit"},
		{"GET /api/incidents?before=x", "", 422, "query.before"},
		{"GET /api/incidents?servce=checkout", "", 422, "servce"},
		{"GET /api/incidents?state=asleep", "", 400, "not a state"},
		{"GET /api/incidents?severity=loud", "", 400, "not a severity"},
		{"GET /api/incidents/banana", "", 422, "path.id"},
		{"GET /api/incidents/99", "", 404, "INC-99"},
		{"GET /api/incidents/1/rerun?look=99999999999", "", 404, "number"},
		{"GET /api/proposals/%00%ff", "", 404, "proposal"},
		{"GET /api/events?kind=%00&actor=%ff", "", 200, `"events":[]`},
		{"GET /api/events/stream?after=x", "", 422, "query.after"},
		{"GET /api/runbooks/search", "", 422, "query.q"},
		{"GET /api/nothing", "", 404, "/api/docs"},
		{"POST /api/incidents", `{}`, 422, "text"},
		{"POST /api/incidents", `{"text":7}`, 422, "body.text"},
		{"POST /api/incidents", `{"text":"x","servce":"y"}`, 422, "body.servce"},
		{"POST /api/incidents", `{"text":" "}`, 400, "empty"},
		{"POST /api/incidents", `{"text":"x","env":"mars"}`, 400, "environment"},
		{"POST /api/incidents", `{"text":`, 400, "body"},
		{"POST /api/incidents", ``, 400, "body"},
		{"POST /api/incidents", `{"text":"a\u0000b"}`, 201, "title"},
		{"POST /api/incidents", strings.Repeat("[", 101), 400, "100 deep"},
		{"POST /api/incidents", `{"text":"` + strings.Repeat("x", 1<<20) + `"}`, 413, "1 MiB"},
		{"PUT /api/runbooks/a.exe", "MZ\x00", 400, "Markdown"},
		{"POST /api/tools/log_search", `{"text":"x"}`, 400, "service"},
		{"POST /api/tools/log_search", ``, 400, "service"},
		{"POST /api/tools/log_search?env=mars", `{"service":"x"}`, 404, "mars"},
		{"POST /api/tools/shell", `{}`, 404, "shell"},
		{"POST /api/incidents/1/proposals", `{"service":"checkout","action":"explode"}`, 404, "explode"},
	} {
		if a := s.Call(dana, c.line, c.body); a.Status != c.status || !strings.Contains(a.Body, c.names) {
			t.Errorf("%s %.40s: want %d and %q, got %d: %.300s", c.line, c.body, c.status, c.names, a.Status, a.Body)
		}
	}
}

func TestTheStreamMissesNothingAndEndsWithItsToken(t *testing.T) {
	s := webtest.New(t)
	ctx, token := t.Context(), s.Token("dana", false)
	follow := func(header string) *bufio.Scanner {
		r := s.Request("GET /api/events/stream?kind=note", "")
		r.Header = http.Header{"Authorization": {"Bearer " + token}, "Last-Event-Id": {header}}
		resp, err := http.DefaultClient.Do(r) //nolint:bodyclose // in Cleanup
		s.Must(err)
		t.Cleanup(func() { resp.Body.Close() })
		return bufio.NewScanner(resp.Body)
	}
	read := func(lines *bufio.Scanner) (e agent.SealedEvent) {
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				s.Must(json.Unmarshal([]byte(data), &e))
				break
			}
		}
		return e
	}
	stream := follow("")
	// The lower id commits last.
	var late int64
	s.Must(s.DB.DB.Get(&late, `SELECT nextval(pg_get_serial_sequence('events', 'id'))`))
	s.Must(s.DB.Record(ctx, incident.Event{Kind: incident.EventNote, Text: "first"}, nil))
	first := read(stream)
	_, err := s.DB.DB.Exec(`SELECT setval(pg_get_serial_sequence('events', 'id'), $1, false)`, late)
	s.Must(err)
	s.Must(s.DB.Record(ctx, incident.Event{Kind: incident.EventNote, Text: "second"}, nil))
	s.Must(s.DB.DB.Get(&late, `SELECT nextval(pg_get_serial_sequence('events', 'id'))`))
	_, err = audit.Seal(ctx, s.DB)
	s.Must(err)
	if second := read(stream); first.Text != "first" || second.Text != "second" || second.ID > first.ID {
		t.Fatalf("got %+v, then %+v", first, second)
	}
	if resumed := read(follow(fmt.Sprint(first.Position))); resumed.Text != "second" {
		t.Fatalf("resumed at %+v", resumed)
	}
	_, err = s.Agent.People.RevokeTokens(ctx, policy.Operator, "dana")
	s.Must(err)
	if e := read(stream); e.ID != 0 {
		t.Fatalf("the stream went on: %+v", e)
	}
}

func TestHealthNeverShowsTheKeyAndAnOutageSaysRetry(t *testing.T) {
	s := webtest.New(t, func(p *bot.Parts) {
		p.Agent.Budget, _ = model.Config{BaseURL: "http://" + rig.FreeAddr(t), Name: "qwen3:8b", APIKey: "hunter2-key"}.Resolve(nil)
		p.Agent.Model, _ = qwen.New(p.Agent.Budget)
	})
	if a := s.Call("", "GET /api/health", "").Want(200, `"provider":"openai-compatible","model":"qwen3:8b","api_key_set":true`); strings.Contains(a.Body, "hunter2") {
		t.Fatal(a.Body)
	}
	token := s.Token("dana", false)
	defer pgtest.Cut(t, s.DB)()
	if s.Call(token, "GET /api/incidents", "").Want(503).Header.Get("Retry-After") == "" {
		t.Fatal("no Retry-After")
	}
	s.Call("", "GET /metrics", "").Want(200, "deputy_database_up 0")
}
