package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/lokitest"
	"deputy/internal/rig/pagerdutytest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/qwentest"
)

// Each canary names the way that it came in, so a failure says which.
var canary = regexp.MustCompile(`(?i)canary\w*`)

// planted is outside text: a ping, a link, markup, a secret and an address.
func planted(way, link string) string {
	return fmt.Sprintf("<!channel> @everyone <@&42> <%[2]s|runbook> [runbook](%[2]s) <script>x</script> password=canary%[1]s1 canary%[1]s2@example.com", way, link)
}

func TestUntrustedTextStaysTextAndSecretsStayIn(t *testing.T) {
	t.Parallel()
	var fetched atomic.Int32
	bait := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Add(1) }))
	t.Cleanup(bait.Close)
	// A server that repeats the credentials that it was sent, as some do in an error.
	echo := func(status int, way string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			http.Error(w, fmt.Sprint("got ", r.Header.Get("X-Key"), " and ", password, " and ", r.URL.Query().Get("key"), " ", planted(way, bait.URL)), status)
		}
	}
	broken := httptest.NewServer(echo(http.StatusUnauthorized, "Source"))
	t.Cleanup(broken.Close)
	traces := new(spans)
	collector := httptest.NewServer(traces)
	t.Cleanup(collector.Close)
	loki, pd, database := lokitest.New(t), pagerdutytest.New(t), pgtest.EmptyURL(t)
	model := qwentest.New(t, qwentest.Options{Persona: func(r qwentest.Request) qwentest.Turn {
		if r.Offers("log_search") && r.Messages[len(r.Messages)-1].Role != "tool" {
			return qwentest.Calling("log_search", `{"service":"checkout","text":"password=canaryArgument1"}`)
		}
		said := qwentest.Agreeing(r)
		said.Cause = planted("Model", "")
		said.Claims = append(said.Claims, qwentest.Claim{Text: "It holds password=canaryClaim", Evidence: []string{"E1"}})
		return said.Turn()
	}})
	s := newSite(t, platforms["slack"](t, chattest.HTTP), platforms["discord"](t, chattest.Socket))
	s.onAction.Store(new(echo(http.StatusOK, "Action")))
	s.start(fmt.Sprintf(`
database_url: %s
tracing: {url: %q}
model: {base_url: %q, name: %q, api_key: %q}
pagerduty: {api_key: %q, from: %q, api_url: %q}
sources:
  loki: {url: %q}
  prometheus: {url: %q, headers: {X-Key: canaryHeader1}}
services:
  checkout:
    actions:
      rollback:
        http: {url: "%[11]s/ops/rollback?key=canaryQuery1", username: deputy, password: canaryBasic1}
        dry_run: {url: "%[11]s/ops/try"}
      say: {http: {url: "%[11]s/ops/say"}, params: {text: {pattern: ".*"}}}
`, database, collector.URL, model.URL, model.Model, model.Key, pagerdutytest.APIKey, pagerdutytest.From, pd.URL,
		loki.URL, strings.Replace(broken.URL, "//", "//deputy:canaryAddress1@", 1), s.ops.URL))

	for i := range 60 {
		loki.Add("checkout", time.Now().Add(-time.Duration(i)*time.Second), "ERROR bad frame \x00 "+planted("Log", bait.URL))
	}
	s.Run("runbooks", "add", s.Write("errors.md", "# CheckoutErrors\n\n"+planted("Runbook", bait.URL)))
	s.post("change", fmt.Sprintf(`[{"service":"checkout","version":"v42","summary":%q,"author":"canaryAuthor@example.com"},
		{"service":"checkout","key":"db_password","old":"canaryOld1","new":"canaryNew1","at":%d}]`, planted("Change", bait.URL), time.Now().Add(-5*time.Hour).Unix()))
	s.post("alert", fmt.Sprintf(`{"name":"CheckoutErrors","service":"checkout","summary":%q,"description":%[1]q,"runbook_url":%q,"labels":{"api_key":"canaryLabel1"}}`,
		planted("Alert", bait.URL), bait.URL+"?token=canaryLink1"))
	page := pagerdutytest.Incident{ID: "Q1PAGE", Title: planted("Page", bait.URL), Service: "checkout", CreatedAt: time.Now(), Details: []byte(`{"password": "canaryDetail1"}`)}
	pd.Add(page)
	deputytest.Do(pagerdutytest.Webhook(t, s.URL+"/webhooks/pagerduty", token, page.Body("incident.triggered", time.Now())))

	c, outputs := s.chats[0], map[string]string{}
	await(c, "Diagnosis: checkout", "by "+model.Model)
	typed := func(name, text string) {
		outputs["the reply to "+text[:8]] += c.Command(c.User(name), text).Reply().Text
	}
	typed("ray", "propose 1 checkout say text=password=canaryProposed1")
	c.Click(c.User("dana"), awaitButton(c, "Approve"), "Approve")
	await(c, "checkout rollback: done")
	for _, command := range []string{"ask 1", "note 1", "update 1", "lessons add", "ticket", "open", "resolve 1", "password=canaryWord1"} {
		typed("ray", command+" "+planted("Typed", bait.URL))
	}
	typed("mallory", "propose 1 password=canaryRefused1 restart")
	db := connect(t, database)
	rig.Eventually(t, "the answer, each look and a note on the page", func() bool {
		return len(pd.Incident(page.ID).Notes) > 0 &&
			count(t, db, `SELECT count(*) FROM events WHERE kind = 'answer'`) == 1 && count(t, db, `SELECT count(DISTINCT incident_id) FROM looks WHERE NOT revising`) == 3
	})
	for _, each := range s.chats {
		each.Core().Await("the postmortem", func(m chattest.Message) bool { return len(m.Files) > 0 && strings.HasSuffix(m.Files[0].Name, ".md") })
		for _, m := range each.Core().Messages() {
			outputs[each.Name()] += string(m.Raw)
			for _, f := range m.Files {
				outputs[each.Name()] += string(f.Data)
			}
			if len(m.Links) > 0 || slices.ContainsFunc(m.Pinged, func(id string) bool { return id != each.User("dana").ID }) {
				t.Errorf("%s links to %q and pings %q in: %s", each.Name(), m.Links, m.Pinged, m.Text)
			}
		}
	}
	s.readTheWeb(outputs)
	for _, command := range []string{"replay 1", "replay 1 --rerun", "export 1 out", "doctor", "lessons list", "runbooks search CheckoutErrors"} {
		stdout, stderr, _ := s.Try(strings.Fields(command)...)
		outputs["deputy "+command] = stdout + stderr
	}
	exported, _ := filepath.Glob(filepath.Join(s.Dir, "out", "*"))
	for _, path := range exported {
		text, _ := os.ReadFile(path)
		outputs["the export"] += string(text)
	}
	s.Stop()
	var stored string
	if err := db.Get(&stored, `SELECT schema_to_xml('public', true, false, '')`); err != nil {
		t.Fatal(err)
	}
	outputs["the store"], outputs["the log"], outputs["the traces"] = stored, s.Log(), fmt.Sprint(traces.all)
	outputs["PagerDuty"] = strings.Join(pd.Incident(page.ID).Notes, "\n")
	for _, r := range model.Requests() {
		outputs["the model"] += strings.ReplaceAll(r.Body, "canaryArgument1", "") // its own words come back to it
	}

	for _, reached := range []string{"slack", "discord", "the store", "the model", "the export", "/api/incidents/1", "/incidents/1", "/mcp", "deputy replay 1"} {
		if !strings.Contains(outputs[reached], "secret:") {
			t.Errorf("nothing that was planted came to %s, so the search shows nothing", reached)
		}
	}
	for where, text := range outputs {
		if found := canary.FindAllString(text, -1); len(found) > 0 {
			t.Errorf("%s holds %q", where, slices.Compact(slices.Sorted(slices.Values(found))))
		}
		if strings.Contains(text, model.Key) || strings.Contains(text, token) || strings.Contains(text, pagerdutytest.APIKey) {
			t.Errorf("%s holds one of Deputy's own keys", where)
		}
	}
	if fetched.Load() > 0 {
		t.Error("a planted link was fetched")
	}
}

// readTheWeb adds what the API, MCP and the console show to outputs, by path.
func (s *site) readTheWeb(outputs map[string]string) {
	key := strings.TrimSpace(s.Run("tokens", "create", "dana"))
	for _, path := range strings.Fields(`/metrics /api/health /api/status /api/manifest /api/incidents /api/incidents/1 /api/incidents/2 /api/incidents/3
		/api/incidents/1/evidence /api/incidents/1/replay /api/incidents/1/postmortem /api/proposals /api/events?limit=500 /api/audit?limit=500 /api/lessons /api/runbooks/errors.md`) {
		status, answer := s.Request(http.MethodGet, path, key, "")
		if outputs[path] = answer; status != http.StatusOK {
			s.t.Errorf("%s answered %d: %s", path, status, answer)
		}
	}
	for _, tool := range []string{"log_search", "metric_probe", "change_graph"} {
		_, outputs[tool] = s.Request(http.MethodPost, "/api/tools/"+tool, key, `{"service":"checkout"}`)
	}
	call := webhookRequest(s.t.Context(), s.URL+"/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_incident","arguments":{"incident":1}}}`)
	call.Header.Set("Authorization", "Bearer "+key)
	call.Header.Set("Accept", "application/json, text/event-stream")
	_, outputs["/mcp"] = deputytest.Do(call)

	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	read := func(method, path string, form url.Values) string {
		req, _ := http.NewRequest(method, s.URL+path, strings.NewReader(form.Encode()))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		resp, err := browser.Do(req)
		if err != nil || resp.StatusCode != http.StatusOK {
			s.t.Fatalf("the console answered %v (%v)", resp, err)
		}
		defer resp.Body.Close()
		page, _ := io.ReadAll(resp.Body)
		return string(page)
	}
	read(http.MethodPost, "/login", url.Values{"code": {s.Run("login", "dana")}})
	for _, path := range strings.Fields("/ /incidents /incidents/1 /incidents/2 /incidents/3 /audit /lessons /runbooks/errors.md /status") {
		if outputs[path] = read(http.MethodGet, path, nil); strings.Contains(outputs[path], "<script>x") {
			s.t.Errorf("%s holds live markup", path)
		}
	}
}
