package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"deputy/agent"
	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/promtest"
	"deputy/internal/rig/qwentest"
	"deputy/tools/recording"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	model := qwentest.New(t, qwentest.Options{})
	in := deputytest.New(t, modelConfig(model))
	for args, ending := range map[string]string{
		"demo --approve": "recovered\n", "demo --reject": "nothing was changed\n", "demo": "nothing was changed\n",
		"demo --approve --config deputy.yaml": "recovered\n",
	} {
		out := in.Run(strings.Fields(args)...)
		if !strings.HasSuffix(out, ending) || strings.Contains(out, "by "+model.Model) != strings.Contains(args, "config") {
			t.Errorf("deputy %s printed:\n%s", args, out)
		}
	}
}

func TestServeNamesTheCauseAndTheMendOnOneLine(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for config, says := range map[string]string{
		"listen: " + taken.Addr().String():                                 "address already in use; free the port",
		"database_url: postgres://u:hunter2@" + rig.FreeAddr(t) + "/x":     "start it or mend database_url",
		"public_url: deputy.example.com":                                   "must be an address like https://",
		"slak: {}":                                                         `line 1: the configuration has no setting "slak"; did you mean slack?`,
		"\nslack:\n  bot_token: ${NOT_SET}":                                "line 3: the environment variable NOT_SET is not set",
		"policy: {rules: [{name: x, when: 'servce == 1', deny: true}]}":    "policy rule 1 (x)",
		"services: {a: {actions: {restart: {http: {url: ops.internal}}}}}": "services.a.actions.restart: http: url must start with",
		"services: {a: {healthy: up == 1}}":                                "needs sources.prometheus",
	} {
		in := deputytest.New(t, "")
		if !strings.HasPrefix(config, "listen") {
			config += "\nlisten: 127.0.0.1:0"
		}
		_, said, code := in.Try("serve", "--config", in.Write("other.yaml", config))
		if code == 0 || !strings.Contains(said, says) || strings.Count(said, "\n") != 1 || strings.Contains(said, "hunter2") {
			t.Errorf("%s\ngave exit code %d and: %s", config, code, said)
		}
	}
}

func TestAuthenticateFirst(t *testing.T) {
	t.Parallel()
	c := platforms["slack"](t, chattest.HTTP)
	s := newSite(t, c).start("")
	for path, want := range map[string]int{
		"/webhooks/alert": 401, "/webhooks/alertmanager": 401, "/webhooks/pagerduty": 401, "/slack/commands": 401, "/slack/interactions": 401,
		"/webhooks/grafana": 404, "/discord/interactions": 404, // no secret, no route
	} {
		if status, _ := s.Request(http.MethodPost, path, "guess", checkoutAlert); status != want {
			t.Errorf("%s answered %d, want %d", path, status, want)
		}
	}
	want(t, c.Command(c.User("ray"), "list all").Reply().Text, "No incident")
}

func TestTheVendorsPayloadsOpenThreads(t *testing.T) {
	t.Parallel()
	c := platforms["slack"](t, chattest.HTTP)
	s := newSite(t, c).start("")
	paths, _ := filepath.Glob(filepath.Join(rig.Shared(t, "specs", "alertmanager"), "*.json"))
	for _, path := range paths {
		if body, _ := os.ReadFile(path); strings.Contains(string(body), `"groupKey"`) {
			s.post("alertmanager", string(body))
		}
	}
	await(c, "INC-1: ")
}

func truthOf(t testing.TB, dir string) string {
	var truth struct{ Service string }
	text, err := os.ReadFile(filepath.Join(dir, "truth.json"))
	if err != nil || json.Unmarshal(text, &truth) != nil {
		t.Fatal(dir, err)
	}
	return truth.Service
}

// The cases are the first of each set that `deputy diagnose` is sure and right about. Live, it must say the same.
func TestRecordedIncidentsInRealPrometheusReachTheCard(t *testing.T) {
	t.Parallel()
	for _, set := range []string{"nezha-boutique", "cloudops-boutique", "cloudops-trainticket"} {
		t.Run(set, func(t *testing.T) {
			t.Parallel()
			dirs, _ := filepath.Glob(filepath.Join(rig.Shared(t, "data", set), "*"))
			for _, dir := range dirs {
				var found agent.Findings
				if err := json.Unmarshal([]byte(deputytest.New(t, "").Run("diagnose", dir, "--json")), &found); err != nil {
					t.Fatal(err)
				}
				if found.Confidence == "high" && found.Suspects[0].Service == truthOf(t, dir) {
					card, took := live(t, dir)
					want(t, card, "Diagnosis: "+found.Service+",")
					t.Log("alert to card:", took)
					return
				}
			}
			t.Fatal("no case was diagnosed with high confidence")
		})
	}
}

// BenchmarkRecordedIncidents takes every Cloud-OpsBench case with metrics down the live path.
func BenchmarkRecordedIncidents(b *testing.B) {
	dirs, _ := filepath.Glob(filepath.Join(rig.Shared(b, "data"), "cloudops-*", "*"))
	for _, dir := range dirs {
		b.Run(filepath.Base(filepath.Dir(dir))+"/"+filepath.Base(dir), func(b *testing.B) {
			card, took := live(b, dir)
			b.ReportMetric(float64(strings.Count(card, "Diagnosis: "+truthOf(b, dir)+",")), "right")
			b.ReportMetric(took.Seconds(), "s-to-card")
		})
	}
}

// live loads a recording into Prometheus, alerts on the service at its front, and times the card.
func live(t testing.TB, dir string) (card string, took time.Duration) {
	r, err := recording.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	history, alertAt := promtest.FromObservation(r.Observation, r.AlertAt, time.Now())
	guilty := truthOf(t, dir)
	front := guilty
	for range r.Observation.Edges {
		for _, e := range r.Observation.Edges {
			if e.Callee == front && e.Caller != guilty {
				front = e.Caller
			}
		}
	}
	c := platforms["slack"](t, chattest.HTTP)
	s := newSite(t, c).start(fmt.Sprintf("sources: {prometheus: {url: %q}}", promtest.Start(t, promtest.Options{History: history}).URL))
	began := time.Now()
	s.post("alert", fmt.Sprintf(`{"name":"Trouble","service":%q,"starts_at":%q}`, front, alertAt.Format(time.RFC3339)))
	return await(c, "Diagnosis: ").Text, time.Since(began)
}
