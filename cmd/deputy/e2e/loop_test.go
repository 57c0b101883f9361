package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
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
	"deputy/internal/rig/promtest"
	"deputy/internal/rig/qwentest"
)

// monitored starts Deputy with a real Prometheus that scrapes the shop, and breaks the shop once there is some history.
func (s *site) monitored(alertmanager bool, config string) (prometheus *promtest.Server, model *qwentest.Server) {
	options := promtest.Options{Targets: map[string]string{"shop": s.ops.URL + "/metrics"}, Rules: []promtest.Rule{{
		Alert: "StorefrontErrors", Expr: `error_ratio{service="storefront"} > 0.02`, For: "3s",
		Labels: map[string]string{"severity": "critical"}, Annotations: map[string]string{"summary": "Customers cannot place orders"}}}}
	if alertmanager {
		options.Alertmanager = promtest.StartAlertmanager(s.t, "http://"+s.addr+"/webhooks/alertmanager", token).URL
	}
	prometheus, model = promtest.Start(s.t, options), qwentest.New(s.t, qwentest.Options{})
	loki := lokitest.New(s.t)
	s.start(fmt.Sprintf("sources: {prometheus: {url: %q}, loki: {url: %q}}\nverify: {hold: 2s, timeout: 1m}\n",
		prometheus.URL, loki.URL) + modelConfig(model) + config + s.services())
	rig.Eventually(s.t, "some history", func() bool {
		return gives(s.t, prometheus, `count_over_time(error_ratio{service="checkout"}[1m]) > 50`)
	})

	s.post("change", `{"service":"checkout","kind":"deploy","summary":"Rework coupon stacking","old":"v41","new":"v42"}`)
	now := time.Now()
	s.shop.Break(now)
	for _, line := range s.shop.Logs("checkout", now.Add(-10*time.Minute), now.Add(time.Minute)) {
		loki.Add(line.Service, line.At, line.Text)
	}
	return prometheus, model
}

func gives(t testing.TB, prometheus *promtest.Server, query string) bool {
	req, err := http.NewRequest(http.MethodGet, prometheus.URL+"/api/v1/query?query="+url.QueryEscape(query), nil)
	if err != nil {
		t.Fatal(err)
	}
	_, answer := deputytest.Do(req)
	return strings.Contains(answer, `"value"`)
}

// finish plays the loop from the diagnosis on: an outsider is refused, the owner heals the shop, and Prometheus shows it.
func (s *site) finish(c chattest.Platform, prometheus *promtest.Server, model *qwentest.Server) {
	await(c, "Diagnosis: checkout", "error rate rose", "[E", "by "+model.Model)
	card := awaitButton(c, "Approve")
	want(s.t, card.Text, "checkout rollback", "production", "StorefrontErrors")
	if !slices.Equal(card.Pinged, []string{c.User("dana").ID}) {
		s.t.Errorf("the proposal pinged %v", card.Pinged)
	}
	want(s.t, c.Click(c.User("mallory"), card, "Approve").Reply().Text, "Who can approve: dana")
	if writes := s.shop.Writes(); len(writes) > 0 {
		s.t.Fatalf("before approval the shop received %q", writes)
	}
	if answer := c.Click(c.User("dana"), card, "Approve"); answer.Asked == "" {
		s.t.Error("Approve asked for no confirmation")
	}
	for _, each := range s.chats {
		await(each, "INC-1: ", "Recovered")
		await(each, "Recovered: checkout rollback", "Approved by dana")
		for _, suffix := range []string{".png", ".md"} {
			each.Core().Await("a "+suffix+" file", func(m chattest.Message) bool { return len(m.Files) > 0 && strings.HasSuffix(m.Files[0].Name, suffix) })
		}
		if n := headlines(each); n != 1 {
			s.t.Errorf("%d threads on %s", n, each.Name())
		}
	}
	if writes := s.shop.Writes(); !slices.Equal(writes, []string{"checkout rollback"}) || !gives(s.t, prometheus, `error_ratio{service="checkout"} < 0.01`) {
		s.t.Errorf("the shop received %q, and Prometheus should show it healthy", writes)
	}
	if code := s.Stop(); code != 0 {
		s.t.Errorf("SIGTERM gave exit code %d", code)
	}
}

func TestTheWholeLoop(t *testing.T) {
	t.Parallel()
	for name, fake := range platforms {
		for _, via := range []chattest.Transport{chattest.Socket, chattest.HTTP} {
			t.Run(name+" "+string(via), func(t *testing.T) {
				t.Parallel()
				c := fake(t, via)
				s := newSite(t, c)
				prometheus, model := s.monitored(true, "")
				s.finish(c, prometheus, model)
			})
		}
	}
}

func TestTheWholeLoopFromPagerDutyOnBothPlatforms(t *testing.T) {
	t.Parallel()
	pd := pagerdutytest.New(t)
	s := newSite(t, platforms["slack"](t, chattest.Socket), platforms["discord"](t, chattest.Socket))
	prometheus, model := s.monitored(false, fmt.Sprintf("pagerduty: {api_key: %q, from: %q, api_url: %q}\n", pagerdutytest.APIKey, pagerdutytest.From, pd.URL))
	rig.Eventually(t, "the rule to fire", func() bool { return gives(t, prometheus, `ALERTS{alertstate="firing"}`) })
	page := pagerdutytest.Incident{ID: "Q1PAGE", Title: "[FIRING:1] Orders fail", Service: "Web team", CreatedAt: time.Now(),
		Details: []byte(`{"firing": "Labels:\n - alertname = StorefrontErrors\n - job = shop\n - service = storefront\n - severity = critical\nAnnotations:\n"}`)}
	pd.Add(page)
	body := page.Body("incident.triggered", time.Now())
	for _, sent := range []struct {
		secret string
		want   int
	}{{"another-secret", 4}, {token, 2}, {token, 2}} {
		if status, answer := deputytest.Do(pagerdutytest.Webhook(t, s.URL+"/webhooks/pagerduty", sent.secret, body)); status/100 != sent.want {
			t.Fatalf("the webhook answered %d: %s", status, answer)
		}
	}
	s.finish(s.chats[1], prometheus, model)
	want(t, strings.Join(pd.Incident(page.ID).Notes, "\n"), "Diagnosis by", "checkout", "recovered")
}

// With counters, seconds of history and no healthy stretch, a minimal configuration still gets the whole loop.
func TestAServiceThatWasNeverHealthy(t *testing.T) {
	t.Parallel()
	for name, exposition := range map[string]struct{ format, healthy string }{
		"counters": {"http_requests_total{service=\"cart\",code=\"500\"} %[1]d\nhttp_requests_total{service=\"cart\",code=\"200\"} %[2]d\n",
			`sum(rate(http_requests_total{code="500"}[2s])) / sum(rate(http_requests_total[2s])) < 0.01`},
		"a gauge of its own": {"cart_mood{service=\"cart\"} %[3]d\n", "cart_mood > 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var failed, served, healed atomic.Int64
			cart := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					healed.Add(1)
				}
				fmt.Fprintf(w, exposition.format, failed.Add(10-10*healed.Load()), served.Add(20), healed.Load())
			}))
			defer cart.Close()
			prometheus, c := promtest.Start(t, promtest.Options{Targets: map[string]string{"cart": cart.URL}}), platforms["slack"](t, chattest.HTTP)
			s := newSite(t, c).start(fmt.Sprintf("sources: {prometheus: {url: %q}}\nverify: {hold: 1s}\nservices: {cart: {healthy: %q, actions: {restart: {http: {url: %q}}}}}",
				prometheus.URL, exposition.healthy, cart.URL))
			rig.Eventually(t, "a few scrapes", func() bool { return served.Load() > 200 })
			s.post("alert", `{"name":"CartErrors","service":"cart"}`)
			want(t, await(c, "Diagnosis: ").Text, "Diagnosis: cart")
			c.Click(c.User("dana"), awaitButton(c, "Approve"), "Approve")
			await(c, "INC-1 recovered")
		})
	}
}
