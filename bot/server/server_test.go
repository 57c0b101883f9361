package server_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"deputy/bot"
	"deputy/bot/server"
	"deputy/internal/redact"
	"deputy/internal/rig"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/webtest"
	"deputy/policy"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(rig.Program(t, "", "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v\n%s", args, err, out)
	}
}

func TestTheAlertRulesWorkOnMetricsThatExist(t *testing.T) {
	path := filepath.Join(rig.Root(t), "deploy", "alerts.yaml")
	promtool(t, "", "check", "rules", path)
	promtool(t, "", "test", "rules", "testdata/alerts_test.yaml")

	s := webtest.New(t)
	s.Break()
	scrape := s.Call("", "GET /metrics", "").Want(200, `deputy_incidents_open{state="awaiting approval"} 1`, "deputy_proposals_pending 1",
		`deputy_chat_connected{platform="slack"} 1`, "deputy_database_up 1", `deputy_work_seconds_count{kind="sweep",name="shop",outcome="ok"}`)
	promtool(t, scrape.Body, "check", "metrics")
	rules, err := os.ReadFile(path)
	s.Must(err)
	for _, name := range regexp.MustCompile(`deputy_\w+`).FindAllString(string(rules), -1) {
		scrape.Want(200, "\n"+name)
	}
	if strings.Contains(scrape.Body, "checkout") {
		t.Error("the metrics, which need no token, name a service")
	}
}

func TestTheHeartbeatStopsWithTheDatabase(t *testing.T) {
	var beats atomic.Int64
	monitor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if beats.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer monitor.Close()
	w := bottest.New(t)
	w.Stop()
	db := pgtest.Store(t, w.URL, w.Clock)
	parts := bot.Parts{}
	parts.Agent.DB, parts.Agent.Policy = db, new(policy.Policy)
	b, err := bot.New(parts)
	w.Must(err)
	if _, err := server.New(t.Context(), b, server.Options{Config: server.Config{Heartbeat: server.Heartbeat{URL: "monitor.example"}}}); err == nil {
		t.Fatal("an address with no scheme was taken")
	}
	_, err = server.New(t.Context(), b, server.Options{Config: server.Config{Heartbeat: server.Heartbeat{URL: redact.Secret(monitor.URL), Every: time.Hour}}})
	w.Must(err)
	pgtest.Run(t, b.Run)
	beat := func(n int64) {
		rig.Eventually(t, "a beat", func() bool { return beats.Load() == n })
		w.Must(b.Agent.Settle(t.Context()))
	}
	beat(1)
	w.Clock.Advance(time.Hour) // a failed beat does not end them
	beat(2)

	restore := pgtest.Cut(t, db)
	w.Clock.Advance(time.Hour)
	time.Sleep(time.Second) // room for a wrong beat; a slow machine only makes this more lenient
	if beats.Load() != 2 {
		t.Error("Deputy said that it works while its database was down")
	}
	restore()
	rig.Eventually(t, "a beat after the outage", func() bool { return beats.Load() > 2 })
}
