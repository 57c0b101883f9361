package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/lokitest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/qwentest"
)

// The manifest is drawn from a whole configuration, and connects to nothing but Postgres.
func TestAConfigurationWithEverySectionLoads(t *testing.T) {
	t.Parallel()
	in := deputytest.New(t, "")
	in.Env = append(in.Env, "DATABASE_URL="+pgtest.URL(t))
	for _, name := range strings.Fields("DASHSCOPE_API_KEY SLACK_BOT_TOKEN SLACK_APP_TOKEN DISCORD_TOKEN PAGERDUTY_SECRET ALERTMANAGER_TOKEN GRAFANA_TOKEN") {
		in.Env = append(in.Env, name+"=x")
	}
	want(t, in.Run("mcp", "--manifest", "--config", filepath.Join(rig.Root(t), "cmd/deputy/e2e/testdata/every-section.yaml")), "staging", "log_search")
}

func grouped(name, service, status, annotations string, starts, ends time.Time) string {
	return fmt.Sprintf(`{"status":%q,"labels":{"alertname":%q,"service":%q},"annotations":{%s},"startsAt":%q,"endsAt":%q}`,
		status, name, service, annotations, starts.Format(time.RFC3339), ends.Format(time.RFC3339))
}

func TestWhatBrokeOtherBots(t *testing.T) {
	t.Parallel()
	loki, model, database := lokitest.New(t), qwentest.New(t, qwentest.Options{Blocked: "BLOCKME"}), pgtest.EmptyURL(t)
	s := newSite(t, platforms["slack"](t, chattest.Socket), platforms["discord"](t, chattest.Socket))
	s.start(fmt.Sprintf("database_url: %s\nsources: {loki: {url: %q}}\nmodel: {base_url: %q, name: %q, api_key: %q, context_tokens: 4096}", database, loki.URL, model.URL, model.Model, model.Key))
	db, began := connect(t, database), time.Now().Add(-30*time.Minute)
	send := func(alerts ...string) { s.post("alertmanager", `{"alerts":[`+strings.Join(alerts, ",")+`]}`) }
	shown := func(texts ...string) {
		for _, c := range s.chats {
			await(c, texts...)
		}
	}

	// Three replicas of Alertmanager deliver at once, with a NUL, and the logs hold a word that moderation refuses.
	for i := range 2000 {
		loki.Add("cart", began.Add(time.Duration(i)*500*time.Millisecond), fmt.Sprintf("ERROR BLOCKME frame \x00 %d", i))
	}
	firing := grouped("CartErrors", "cart", "firing", `"summary":"bad frame \u0000 from peer"`, began, time.Time{})
	var replicas sync.WaitGroup
	for range 3 {
		replicas.Go(func() { s.Request(http.MethodPost, "/webhooks/alertmanager", token, `{"alerts":[`+firing+`]}`) })
	}
	replicas.Wait()
	shown("INC-1: bad frame � from peer")
	rig.Eventually(t, "the model's turn to end", func() bool { return count(t, db, `SELECT count(*) FROM looks WHERE NOT revising`) > 0 })
	refused := map[string]bool{}
	for _, r := range model.Requests() {
		if refused[r.Body] {
			t.Error("a request that moderation refused was sent again")
		}
		refused[r.Body] = r.Refusal != ""
	}

	// One of them is late with its firing.
	send(grouped("CartErrors", "cart", "resolved", "", began, began.Add(4*time.Minute)))
	shown("INC-1 resolved")
	send(firing)

	// Text that is too long, and a group that is too big.
	send(grouped(strings.Repeat("é", 400), "mail", "firing", `"summary":"`+strings.Repeat("<", 900)+`"`, began, time.Time{}))
	shown("INC-2: <<<", "…")
	var many []string
	for i := range 40 {
		many = append(many, grouped(fmt.Sprintf("%0140d", i), "search", "firing", `"description":"`+strings.Repeat("word ", 60)+`"`, began, time.Time{}))
	}
	send(many...)
	shown("INC-3: ", "40 of 40 alerts firing, 37 more not shown")
	if n := count(t, db, `SELECT count(*) FROM looks JOIN incidents i ON i.id = incident_id WHERE i.id = 1 AND state = 'resolved'`); n != 1 {
		t.Errorf("the first incident should stay resolved with one look, and has %d", n)
	}

	send(grouped("CartErrors", "cart", "firing", "", began.Add(20*time.Minute), time.Time{}))
	shown("INC-4: CartErrors")
	for _, c := range s.chats {
		want(t, c.Command(c.User("ray"), "list all").Reply().Text, "INC-1", "INC-4")
	}
}
