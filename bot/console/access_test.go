package console_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/console"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/webtest"
	"deputy/policy"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var public = map[string]bool{"GET /static/{file}": true, "GET /login": true, "POST /login": true, "GET /api/docs": true}

// Each form, with good fields, and someone whose roles fall short of it: Ada is only an admin, Ray only a responder, and Dana no admin.
var forms = map[string]struct{ short, fields string }{
	"/incidents":              {"ada", "text slow"},
	"/incidents/{id}/say":     {"ada", "text why"},
	"/press":                  {"ray", "verb approve target {proposal}"},
	"/runbooks":               {"ray", ""},
	"/runbooks/{name}/remove": {"ray", ""},
	"/lessons":                {"ada", "text warm"},
	"/lessons/{id}/retract":   {"ada", ""},
	"/audit/verify":           {"dana", ""},
	"/people":                 {"dana", "name eve"},
	"/people/remove":          {"dana", "name ray"},
	"/people/grant":           {"dana", "name ray role owner"},
	"/people/revoke":          {"dana", "name ray role responder"},
	"/logout":                 {},
}

func TestEveryRouteRefusesTheAnonymousAndTheUnderPrivileged(t *testing.T) {
	s := webtest.New(t)
	s.Break()
	s.Hire("root", policy.Grant{Role: policy.Owner}, policy.Grant{Role: policy.Admin})
	s.Hire("gone", policy.Grant{Role: policy.Owner})
	_, err := s.Agent.AddLesson(t.Context(), bottest.Actor("dana"), agent.Advice{Text: "restart checkout"})
	s.Must(err)
	who := map[string]*webtest.Visitor{"stranger": s.Stranger()}
	for _, name := range []string{"ada", "ray", "dana", "root", "gone"} {
		who[name] = s.SignIn(name)
	}
	s.Must(s.Agent.People.Revoke(t.Context(), policy.Operator, "gone", policy.Grant{Role: policy.Owner}))
	forger := *who["root"]
	forger.Token = who["ray"].Token
	before, token := s.View(1), s.Token("root", true)
	fill := strings.NewReplacer("{$}", "", "{id}", "1", "{name}", "a.md", "{proposal}", before.LastFix().ID)

	for pattern := range console.Routes(s.Bot, nil, console.Options{}) {
		method, path, _ := strings.Cut(pattern, " ")
		form, listed := forms[path]
		request := func(v *webtest.Visitor) *http.Request {
			if method == http.MethodGet {
				return s.Request(fill.Replace(pattern), "")
			} else if path == "/runbooks" {
				return v.Upload("a.md", "# Disk\nFree some.")
			}
			return v.Form(fill.Replace(path), strings.Fields(fill.Replace(form.fields))...)
		}
		as := func(v *webtest.Visitor) webtest.Answer { return v.Send(request(v)) }
		if public[pattern] {
			continue
		}
		as(who["stranger"]).Want(401, "Sign in")
		s.Call(token, fill.Replace(pattern), "").Want(401) // an API token is no session
		if path != "/logout" {
			as(who["gone"]).Want(403, "no role")
		}
		if method == http.MethodGet {
			continue
		} else if !listed {
			t.Fatalf("%s is not in this test's table", pattern)
		}
		as(&forger).Want(403, "not from this session")
		crossSite := request(who["root"])
		crossSite.Header.Set("Sec-Fetch-Site", "same-site")
		who["root"].Send(crossSite).Want(403, "cross-origin")
		if form.short != "" {
			as(who[form.short]).Want(403, `role="alert"`)
		}
	}
	for _, verb := range []string{"approve", "reject", "renew", "confirm"} {
		who["ada"].Post("/press", "verb", verb, "target", before.LastFix().ID).Want(403)
	}
	for _, verb := range []string{"take", "resolve", "investigate", "right", "wrong", "fix", "pick-service", "pick-action"} {
		who["ada"].Post("/press", "verb", verb, "target", "INC-1/1", "value.text", "x").Want(403)
	}
	if page := who["ray"].Get("/incidents/1").Want(200, "an owner of checkout"); strings.Contains(page.Body, `data-verb="approve"`) {
		t.Error("a responder is offered Approve")
	}
	s.Settle()
	if s.WantWrites(); s.View(1).Version != before.Version {
		t.Error("a refused request changed the incident")
	}
	who["ada"].Get("/audit?kind=refused").Want(200, "ray could not approve (console)", "gone could not send POST /press")
}

func TestASignInLinkWorksOnceAndBriefly(t *testing.T) {
	s := webtest.New(t, func(p *bot.Parts) { p.Agent.PublicURL = "https://deputy.example.com/" })
	s.Break()
	reply := s.Command("dana", "login")
	link, dana := reply.Card.Blocks[0].Lines[0][0].URL, s.Stranger()
	path := strings.TrimPrefix(link, "https://deputy.example.com")
	s.Stranger().Get(path).Want(200, "<strong>dana</strong>") // a preview leaves it unspent
	dana.Get("/incidents/INC-1").Want(401)
	signed := dana.Post("/login", "code", " <"+link+">\r\n").Want(303)
	if cookie := signed.Header.Get("Set-Cookie"); signed.Header.Get("Location") != "/incidents/INC-1" || !strings.HasSuffix(cookie, "HttpOnly; Secure; SameSite=Lax") {
		t.Fatal(signed.Header)
	}
	s.Stranger().Post("/login", "code", link).Want(403, "already used")
	s.Stranger().Get(path).Want(403, "already used")

	late := s.Link("ray")
	s.Stranger().Post("/login", "code", late[:len(late)-6]+"AAAAAA").Want(403)
	s.Clock.Advance(policy.LinkLife + time.Second)
	s.Stranger().Post("/login", "code", late).Want(403, "expired")

	ray := s.SignIn("ray")
	again := s.Request("GET /", "")
	ray.Send(again).Want(200)
	ray.Submit("/logout").Want(200, "Sign in")
	s.Send(again).Want(401)
	dana.Get("/").Want(200)
	s.Clock.Advance(policy.SessionLife)
	dana.Get("/").Want(401)
}

func TestACitationInChatLinksToItsEvidence(t *testing.T) {
	s := webtest.New(t, func(p *bot.Parts) { p.Agent.PublicURL = "https://deputy.example.com" })
	s.Break()
	ray, cited := s.SignIn("ray"), 0
	for _, m := range s.Chat.Messages() {
		for _, block := range m.Card.Blocks {
			for _, line := range block.Lines {
				for _, span := range line {
					if path, id, ok := strings.Cut(strings.TrimPrefix(span.URL, "https://deputy.example.com"), "#"); ok && span.Text == "["+id+"]" {
						ray.Get(path).Want(200, `class="evidence" id="`+id+`"`)
						cited++
					}
				}
			}
		}
	}
	if cited < 3 {
		t.Fatalf("%d citations are links", cited)
	}
}

func TestTheConsoleWorksUnderThePathOfItsPublicAddress(t *testing.T) {
	s := webtest.New(t, func(p *bot.Parts) { p.Agent.PublicURL = "https://ops.example.com/deputy/" })
	s.Break()
	dana := s.SignIn("dana")
	page := dana.Get("/incidents/1").Want(200, `href="/deputy/static/base.css"`, `action="/deputy/press"`, `src="/deputy/incidents/INC-1/chart.svg`)
	if strings.Contains(page.Body, `href="/incidents`) {
		t.Error("a link leaves the path")
	}
	form := dana.Form("/press", "verb", "take", "target", "INC-1", "back", "/incidents/1")
	form.Header.Set("Origin", "https://ops.example.com")
	if to := dana.Send(form).Want(303).Header.Get("Location"); to != "/deputy/incidents/1" {
		t.Error(to)
	}
}
