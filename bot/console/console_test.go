package console_test

import (
	"html"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"deputy/bot"
	"deputy/bot/chat"
	"deputy/bot/chat/memory"
	"deputy/internal/incident"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/webtest"
	"deputy/internal/scorecard"
	"deputy/policy"
)

func TestAnOwnerRejectsPicksAnotherActionAndApprovesIt(t *testing.T) {
	s := webtest.New(t)
	s.Break()
	dana, ray, first := s.SignIn("dana"), s.SignIn("ray"), s.View(1).LastFix().ID
	dana.Get("/approvals").Want(200, "Approve checkout rollback in production?", "/ops/checkout/rollback", first)
	dana.Submit("/press", "verb", "reject", "target", first, "back", "/approvals").Want(200, "nothing was changed", "Give a reason")
	dana.Post("/press", "verb", "approve", "target", first).Want(409)
	dana.Post("/press", "verb", "ask-reason", "target", first).Want(200, `name="value.text"`)
	dana.Submit("/press", "verb", "reason", "target", first, "value.text", "the schema moved on", "back", "/incidents/1").Want(200, "the schema moved on")
	s.Settle()

	menu := ray.Post("/press", "verb", "pick-service", "target", "INC-1").Want(200, "Which action?")
	choice := regexp.MustCompile(`value="([^"]+)">checkout restart<`).FindStringSubmatch(menu.Body)[1]
	ray.Submit("/press", "verb", "pick-action", "target", "INC-1", "choice", choice).Want(200, "Proposed checkout restart")
	dana.Submit("/press", "verb", "approve", "target", s.View(1).LastFix().ID).Want(200, "Approved.")
	s.Pass(2 * time.Minute)
	s.WantWrites("checkout restart")
	dana.Get("/incidents/1").Want(200, `<li class="stopped"><strong>Recovery`, "dana approved checkout restart in console")
	dana.Get("/incidents/1/chart.svg").Want(200, "<svg", "restart", "error_ratio")
	dana.Get("/incidents/1/postmortem.md").Want(200, "# INC-1")
}

func TestFormsDoWhatTheySay(t *testing.T) {
	s := webtest.New(t)
	dana, ada := s.SignIn("dana"), s.SignIn("ada")
	dana.Submit("/incidents", "text", "checkout is slow\r\nsince noon", "severity", "high").Want(200, "Opened INC-1")
	dana.Submit("/incidents/1/say", "text", "the cache was flushed", "as", "note", "back", "/incidents/1").Want(200, "dana noted: the cache was flushed")
	dana.Get("/incidents?state=open&service=checkout").Want(200, "INC-1")
	dana.Get("/incidents?state=resolved").Want(200, "No incident matches")

	dana.Send(dana.Upload("disk full.md", "\ufeff# Disk full\r\nDelete the old snapshots.")).Want(303)
	dana.Get("/runbooks?q=snapshots").Want(200, `href="/runbooks/disk%20full.md"`)
	dana.Get("/runbooks/disk%20full.md").Want(200, "old snapshots")
	dana.Submit("/runbooks/disk%20full.md/remove").Want(200, "no runbooks yet")

	dana.Submit("/lessons", "text", "checkout needs a warm cache", "back", "/lessons").Want(200, "dana wrote: checkout needs")
	dana.Submit("/lessons/1/retract", "back", "/lessons?retracted=shown").Want(200, "retracted by dana")

	ada.Submit("/people", "name", "Eve Ng", "discord", "42")
	ada.Submit("/people/grant", "name", "Eve Ng", "role", "owner", "service", "checkout", "back", "/people").Want(200, "Revoke owner of checkout from Eve Ng?")
	ada.Post("/people/grant", "name", "ada", "role", "owner").Want(403, "themselves")
	ada.Submit("/people/revoke", "name", "Eve Ng", "role", "owner")
	ada.Submit("/people/remove", "name", "Eve Ng", "back", "/audit?kind=roles").Want(200, "ada revoked owner from Eve Ng", "ada removed Eve Ng")
	ada.Post("/audit/verify").Want(200, "The log is intact")
	ada.Post("/audit/verify", "head", "1-"+strings.Repeat("0", 32)).Want(200, "The log was altered")
}

func TestBadRequestsNameTheField(t *testing.T) {
	s := webtest.New(t)
	dana := s.SignIn("dana")
	for path, says := range map[string]string{
		"/?days=2": "days must", "/incidents?before=x": "before: ", "/incidents?state=asleep": "not a state", "/incidents/banana": "id: ",
		"/audit?before=-1": "before must", "/audit?incident=x": "incident: ", "/lessons?before=1e9": "before must",
	} {
		dana.Get(path).Want(400, says)
	}
	for _, path := range []string{"/runbooks?q=%00%ff", "/runbooks?after=%00%ff", "/approvals?after=%00%ff", "/audit?actor=%00%ff", "/lessons?service=%00%ff", "/incidents?env=%00%ff"} {
		dana.Get(path).Want(200)
	}
	dana.Get("/incidents/9").Want(404, "INC-9")
	dana.Get("/runbooks/%00").Want(404)
	dana.Post("/incidents", "text", " ").Want(400, "empty")
	dana.Post("/incidents", "text", strings.Repeat("x", 1<<20)).Want(413, "1 MiB")
	dana.Post("/press", "verb", "explode").Want(400, "that button")
	dana.Post("/runbooks").Want(400, "file: ")
	dana.Send(dana.Upload("a.exe", "MZ\x00")).Want(400, "Markdown")
	dana.Send(dana.Upload("a.md", strings.Repeat("x", 10<<20+1))).Want(400, "10 MiB")
	s.Must(os.WriteFile(filepath.Join(s.DataDir, "eval.json"), []byte("{"), 0o600))
	dana.Get("/evaluation").Want(503, "damaged")
	defer pgtest.Cut(t, s.DB)()
	dana.Get("/").Want(503, "Try again")
}

const hostile = `"'></pre></title></textarea><script>planted()</script><img src=x onerror=planted()>` + "\u202e"

// plant puts a text wherever people, alerts, files and models can, and returns the pages that then show it.
func plant(s *webtest.Site, text string) (pages []string) {
	short, ctx := incident.Shorten(text, 70), s.T.Context()
	s.Hire(short, policy.Grant{Role: policy.Owner}, policy.Grant{Role: policy.Admin}, policy.Grant{Role: policy.Responder, Service: short})
	d := s.Shop.Break(s.Clock.Now().Add(-4 * time.Minute))
	d.Alerts[0].Name, d.Alerts[0].Summary, d.Alerts[0].Description, d.Alerts[0].RunbookURL = text, text, text, "javascript:planted()"
	for i := range d.Changes {
		d.Changes[i].Summary, d.Changes[i].Author = text, text
	}
	s.Receive(d)
	s.Fire(s.Alert(text, text, "env", text))
	v := s.SignIn(short)
	v.Submit("/incidents/1/say", "text", text, "as", "note")
	v.Submit("/incidents/1/say", "text", text)
	v.Submit("/lessons", "text", text)
	v.Send(v.Upload(`"'><img src=x onerror=planted()>.md`, "# "+text+"\nplanted [a](javascript:planted()) "+text+"\n## "+text+"\n`"+text+"`")).Want(303)
	s.Settle()
	s.Must(scorecard.Save(s.DataDir, scorecard.Report{Model: text, Suites: []scorecard.Suite{{Name: text, Skipped: text, Misses: []string{text}, Scores: []scorecard.Score{{Name: text}}}}}))
	books, err := s.Agent.ListRunbooks(ctx, policy.Operator)
	s.Must(err)
	query := url.QueryEscape(text)
	return []string{"/", "/incidents?service=" + query, "/incidents", "/incidents/1", "/incidents/2", "/incidents/" + url.PathEscape(text), "/approvals", "/runbooks",
		"/runbooks?q=" + query, "/runbooks/" + url.PathEscape(books[0].Name), "/lessons", "/audit", "/audit?actor=" + query, "/people", "/status", "/evaluation"}
}

type brokenChat struct {
	chat.Chat
	name string
}

func (c brokenChat) Platform() string { return c.name }
func (brokenChat) Connected() bool    { return false }

func withHostileChat(p *bot.Parts) {
	p.Chats = append(p.Chats, bot.Destination{Chat: brokenChat{memory.New("other"), hostile}, Channel: "x"})
}

func TestHostileTextIsInertOnEveryPage(t *testing.T) {
	s := webtest.New(t, withHostileChat)
	pages, ada := plant(s, hostile), s.SignIn("ada")
	live := regexp.MustCompile(`<script>|<img src=x|="javascript:|\x{202e}| style=|="(https?:)?//`)
	for _, path := range append(pages, "/login?code="+url.QueryEscape(hostile), "/api/docs") {
		page := ada.Get(path)
		if found := live.FindString(page.Body); found != "" {
			t.Errorf("%s holds %q", path, found)
		}
		if policy := page.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
	for _, path := range pages {
		if page := ada.Get(path); !strings.Contains(page.Body, html.EscapeString(`"'></pre></title>`)) {
			t.Errorf("%s does not show the text: %d %.300s", path, page.Status, page.Body)
		}
	}
	if chart := ada.Get("/incidents/1/chart.svg").Want(200); strings.Contains(chart.Body, "<script") || !strings.HasSuffix(chart.Header.Get("Content-Security-Policy"), "sandbox") {
		t.Error("the chart can run a script")
	}
}

func TestADeadSocketShowsInTheConsoleAndTheMetricsAndNotInReadiness(t *testing.T) {
	s := webtest.New(t, func(p *bot.Parts) { p.Chats[0].Chat = brokenChat{p.Chats[0].Chat, "slack"} })
	s.SignIn("ray").Get("/status").Want(200, "The socket is down", `alarm">down<`)
	s.Call("", "GET /metrics", "").Want(200, `deputy_chat_connected{platform="slack"} 0`)
	s.Call("", "GET /readyz", "").Want(200)
}

func TestTheAPIDocumentsNeedNoSessionAndLinkToEachType(t *testing.T) {
	page := webtest.New(t).Stranger().Get("/api/docs").Want(200, "/api/proposals/{proposal}/approve", "1 to 500", "The previous page")
	for _, link := range regexp.MustCompile(`href="#(type-\w+)"`).FindAllStringSubmatch(page.Want(200, `href="#type-`).Body, -1) {
		page.Want(200, `id="`+link[1]+`"`)
	}
}
