package api_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot/server"
	"deputy/bot/web"
	"deputy/internal/incident"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/webtest"
	"deputy/policy"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// An access names someone whose roles fall short of a route, and a body that is good for it.
type access struct{ short, body string }

// Ada is only an admin, Ray only a responder, and Dana an owner but no admin.
var routes = map[string]access{
	"open-incident": {"ada", `{"text":"checkout is slow"}`}, "open-ticket": {"ada", `{"text":"my order is lost"}`},
	"investigate": {"ada", ""}, "take-incident": {"ada", ""}, "resolve-incident": {"ada", ""},
	"add-note": {"ada", `{"text":"x"}`}, "ask-question": {"ada", `{"text":"why?"}`}, "mute-alerts": {"ada", `{"minutes":5}`},
	"mark-diagnosis": {"ada", `{"look":1,"right":true}`}, "send-update": {"ada", `{"audience":"team"}`},
	"list-actions": {"ada", ""}, "propose-action": {"ada", `{"service":"checkout","action":"restart"}`},
	"approve-proposal": {"ray", ""}, "reject-proposal": {"ray", ""}, "renew-proposal": {"ada", ""}, "confirm-recovery": {"ada", ""},
	"call-tool": {"ada", `{"service":"checkout"}`}, "verify-audit": {"dana", ""},
	"add-runbook": {"ray", "# Disk\nFree some."}, "remove-runbook": {"ray", ""}, "add-lesson": {"ada", `{"text":"x"}`}, "retract-lesson": {"ada", ""},
	"add-person": {"dana", `{"name":"eve"}`}, "remove-person": {"dana", ""}, "grant-role": {"dana", `{"role":"owner"}`}, "revoke-role": {"dana", ""},
	"freeze": {"dana", ""}, "unfreeze": {"dana", ""},
}

func TestEveryRouteRefusesTheAnonymousAndTheUnderPrivileged(t *testing.T) {
	s := webtest.New(t)
	s.Break()
	s.Hire("nobody")
	s.Hire("root", policy.Grant{Role: policy.Owner}, policy.Grant{Role: policy.Admin})
	_, err := s.Agent.AddLesson(t.Context(), bottest.Actor("dana"), agent.Advice{Text: "restart checkout"})
	s.Must(err)
	tokens := map[string]string{"reader": s.Token("root", false)}
	for _, name := range []string{"ada", "ray", "dana", "nobody"} {
		tokens[name] = s.Token(name, true)
	}
	fill := strings.NewReplacer("{id}", "INC-1", "{proposal}", s.View(1).LastFix().ID, "/tools/{name}", "/tools/log_search", "/runbooks/{name}", "/runbooks/a.md",
		"{name}", "ray", "{role}", "responder", "{lesson}", "1", "/search", "/search?q=x")
	spec := webtest.Decode[struct {
		OpenAPI string
		Paths   map[string]map[string]struct{ OperationID string }
	}](s.Call("", "GET /api/openapi.json", "").Want(200))
	if !strings.HasPrefix(spec.OpenAPI, "3.1") || len(spec.Paths) < 30 {
		t.Fatalf("OpenAPI %s has %d paths", spec.OpenAPI, len(spec.Paths))
	}
	before := s.View(1).Version
	for path, methods := range spec.Paths {
		for method, op := range methods {
			line := strings.ToUpper(method) + " " + fill.Replace(path)
			a, listed := routes[op.OperationID]
			if op.OperationID == "get-health" {
				continue
			} else if method != "get" && !listed {
				t.Errorf("%s is not in this test's table", op.OperationID)
			}
			s.Call("", line, a.body).Want(401)
			s.Call("dpy_AAAAAAAAAAAAAAAAAAAAAAAAAA", line, a.body).Want(401)
			if op.OperationID != "whoami" {
				s.Call(tokens["nobody"], line, a.body).Want(403, "no role")
			}
			if listed {
				s.Call(tokens[a.short], line, a.body).Want(403)
			}
			if method != "get" && op.OperationID != "call-tool" {
				s.Call(tokens["reader"], line, a.body).Want(403, "read-only")
			}
		}
	}
	s.Settle()
	if s.WantWrites(); s.View(1).Version != before {
		t.Error("a refused request changed the incident")
	}
	s.Call(tokens["reader"], "GET /api/audit?kind=refused&limit=500", "").Want(200, "ray could not approve (api)", "root could not approve proposal (api)")
}

func TestAReadOnlyActorNeverWrites(t *testing.T) {
	s := webtest.New(t)
	s.Break()
	token, v := s.Token("dana", false), s.View(1)
	actor, err := s.Agent.People.ByToken(t.Context(), token, "api")
	s.Must(err)
	if _, err := s.Agent.Approve(t.Context(), actor, v.LastFix().ID); incident.CodeOf(err) != incident.CodeForbidden {
		t.Fatalf("the use case itself answered %v", err)
	}
	s.Call(token, "POST /api/tools/log_search?incident=1", `{"service":"checkout"}`).Want(200, `"id":0`)
	if got := len(s.View(1).Evidence); got != len(v.Evidence) {
		t.Fatalf("a read-only call left evidence: %d, was %d", got, len(v.Evidence))
	}
	s.Call(s.Token("dana", true), "POST /api/tools/log_search?incident=1", `{"service":"checkout"}`).Want(200)
	if got := len(s.View(1).Evidence); got != len(v.Evidence)+1 {
		t.Fatalf("a write token's call left %d pieces, was %d", got, len(v.Evidence))
	}
}

func TestATokenEnds(t *testing.T) {
	s := webtest.New(t)
	ctx, people := t.Context(), s.Agent.People
	revoked, removed, demoted, expiring := s.Token("ada", true), s.Token("ray", true), s.Token("dana", true), s.Token("ada", true)
	var stored string
	s.Must(s.DB.DB.Get(&stored, `SELECT (SELECT json_agg(c) FROM credentials c)::text || (SELECT json_agg(e) FROM events e)::text`))
	if strings.Contains(stored, revoked[4:]) {
		t.Fatal("a token is stored in the clear")
	}
	_, err := people.RevokeTokens(ctx, policy.Operator, revoked)
	s.Must(err)
	s.Call(revoked, "GET /api/incidents", "").Want(401)

	s.Must(people.Remove(ctx, policy.Operator, "ray"))
	s.Hire("ray", policy.Grant{Role: policy.Owner})
	s.Call(removed, "GET /api/incidents", "").Want(401)

	s.Call(demoted, "GET /api/incidents", "").Want(200)
	s.Must(people.Revoke(ctx, policy.Operator, "dana", policy.Grant{Role: policy.Owner}))
	s.Call(demoted, "GET /api/incidents", "").Want(403)

	s.Call(expiring, "GET /api/events?kind=access", "").Want(200, "made write token number 1 for ada", "revoked token number 1 of ada")
	s.Clock.Advance(24 * time.Hour)
	s.Call(expiring, "GET /api/incidents", "").Want(401)
	if _, _, err := people.CreateToken(ctx, bottest.Actor("ada"), policy.Token{Person: "ray"}, time.Hour); incident.CodeOf(err) != incident.CodeForbidden {
		t.Fatalf("an admin made another's token: %v", err)
	}
}

func TestTheRateLimitSaysWhenToRetry(t *testing.T) {
	s := webtest.Serve(bottest.New(t), server.Config{API: web.Config{RateLimit: 1}})
	dana, ray := s.Token("dana", false), s.Token("ray", false)
	for _, token := range []string{dana, "wrong"} {
		var last webtest.Answer
		for i := 0; i < 2000 && last.Status != http.StatusTooManyRequests; i++ {
			last = s.Call(token, "GET /api/whoami", "")
		}
		if last.Want(429).Header.Get("Retry-After") != "1" {
			t.Fatalf("headers: %v", last.Header)
		}
	}
	s.Call(ray, "GET /api/whoami", "").Want(200)
}
