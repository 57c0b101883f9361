package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/promtest"
	"deputy/internal/rig/qwentest"
)

const connections = 32

var stormStart = time.Now().UTC().Format(time.RFC3339)

// alertList is some alerts as Prometheus sends them to Alertmanager, which passes them on with the same fields.
func alertList(first, count int, service func(n int) string) string {
	var list bytes.Buffer
	for n := first; n < first+count; n++ {
		fmt.Fprintf(&list, `,{"status":"firing","labels":{"alertname":"HighErrorRate","service":%q,"severity":"critical","namespace":"shop","job":"app",`+
			`"instance":"host-%d:8080"},"annotations":{"summary":"More than 5%% of requests fail"},"startsAt":%q}`, service(n), n, stormStart)
	}
	return "[" + list.String()[1:] + "]"
}

func alertGroup(first, count int, service func(n int) string) string {
	return `{"alerts":` + alertList(first, count, service) + `}`
}

func oneService(int) string { return "checkout" }

// flood posts requests 0 to count-1 over kept connections. Each must be acknowledged.
func flood(b *testing.B, url string, count int, body func(request int) string) time.Duration {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	defer client.CloseIdleConnections()
	var next atomic.Int64
	var senders sync.WaitGroup
	began := time.Now()
	for range connections {
		senders.Go(func() {
			for n := int(next.Add(1)) - 1; n < count; n = int(next.Add(1)) - 1 {
				resp, err := client.Do(webhookRequest(context.Background(), url, body(n)))
				if err != nil {
					b.Error(err)
					return
				}
				answer, _ := io.ReadAll(resp.Body)
				if resp.Body.Close(); resp.StatusCode/100 != 2 {
					b.Errorf("%s: %s", resp.Status, answer)
					return
				}
			}
		})
	}
	senders.Wait()
	return time.Since(began)
}

// durable starts a site on a Postgres of its own with fsync on, and connects to that too.
func (s *site) durable(config string) *sqlx.DB {
	url := pgtest.Durable(s.t).URL("postgres")
	s.start("database_url: " + url + "\n" + config)
	return connect(s.t, url)
}

func drain(b *testing.B, db *sqlx.DB) {
	rig.Eventually(b, "the inbox to empty", func() bool { return count(b, db, `SELECT count(*) FROM inbox`) == 0 })
}

// BenchmarkIntake sends the same alerts to Alertmanager, which answers from memory, and to Deputy, which commits first.
func BenchmarkIntake(b *testing.B) {
	for _, size := range []struct{ perRequest, requests int }{{1, 40_000}, {100, 1500}} {
		for _, kind := range []string{"distinct", "repeated"} {
			b.Run(fmt.Sprintf("%d-%s", size.perRequest, kind), func(b *testing.B) {
				first := func(request int) int {
					if kind == "repeated" {
						return request * size.perRequest % 1000
					}
					return request * size.perRequest
				}
				alertmanager := promtest.StartAlertmanager(b, "", "")
				peer := flood(b, alertmanager.URL+"/api/v2/alerts", size.requests, func(n int) string { return alertList(first(n), size.perRequest, oneService) })
				alertmanager.Stop()
				s := newSite(b, platforms["slack"](b, chattest.Socket))
				db, began := s.durable(""), time.Now()
				ours := flood(b, s.URL+"/webhooks/alertmanager", size.requests, func(n int) string { return alertGroup(first(n), size.perRequest, oneService) })
				drain(b, db)
				alerts := float64(size.requests * size.perRequest)
				b.ReportMetric(alerts/time.Since(began).Seconds(), "correlated/s")
				b.ReportMetric(alerts/peer.Seconds(), "alertmanager/s")
				b.ReportMetric(alerts/ours.Seconds(), "deputy/s")
				b.ReportMetric(peer.Seconds()/ours.Seconds(), "ratio")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// outage is the configuration of 50 services that call one dead database, and the service of an alert among them.
func outage(b *testing.B) (config string, service func(n int) string) {
	config = fmt.Sprintf("  db: {probe: %s/health/db}\n", newFleet(b, 0).URL)
	for i := range 50 {
		config += fmt.Sprintf("  app%d: {depends_on: [db]}\n", i)
	}
	return config, func(n int) string { return fmt.Sprint("app", n%50) }
}

// BenchmarkStorm sends 10,000 alerts of one outage, one to a request, to a chat that enforces its rate limit.
func BenchmarkStorm(b *testing.B) {
	c := platforms["slack"](b, chattest.Socket)
	c.Core().EnforceRate()
	s := newSite(b, c)
	services, service := outage(b)
	db, began := s.durable("services:\n"+services), time.Now()
	flood(b, s.URL+"/webhooks/alertmanager", 10_000, func(n int) string { return alertGroup(n, 1, service) })
	drain(b, db)
	b.ReportMetric(time.Since(began).Seconds(), "s-first-sent-to-drained")
	await(c, "10000 of 10000 alerts")
	time.Sleep(25 * time.Second) // past the moment at which new alerts may cause a fresh look
	b.ReportMetric(float64(headlines(c)), "threads")
	b.ReportMetric(float64(count(b, db, `SELECT count(*) FROM looks`)), "investigations")
	b.ReportMetric(float64(c.Core().Throttled()), "429s")
	b.ReportMetric(memoryMB(b, s.Process.Pid, "VmHWM"), "MB-peak")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkClickInStorm approves 100 other incidents, one after another, while storms of 10,000 alerts follow each other.
func BenchmarkClickInStorm(b *testing.B) {
	c, f := platforms["slack"](b, chattest.Socket), newFleet(b, 100)
	s := newSite(b, c)
	services, service := outage(b)
	db := s.durable("policy: {high_risk_quorum: 1}" + f.services(1) + services)
	var cards []chattest.Message
	for i := range f.size {
		s.post("alert", fmt.Sprintf(`{"name":"Down","service":"s%d"}`, i))
		cards = append(cards, c.Core().Await("a card", func(m chattest.Message) bool { return m.Has("Approve") && holds(m.Text, fmt.Sprintf("s%d restart", i)) }))
	}
	var done atomic.Bool
	var storms sync.WaitGroup
	storms.Go(func() {
		for storm := 0; storm < 100 && !done.Load(); storm++ {
			flood(b, s.URL+"/webhooks/alertmanager", 10_000, func(n int) string { return alertGroup(storm*10_000+n, 1, service) })
		}
	})
	var times []time.Duration
	for i, card := range cards {
		name, began := fmt.Sprint("s", i), time.Now()
		c.Click(c.User("dana"), card, "Approve")
		rig.Eventually(b, "the action", func() bool { return len(f.restarted(name)) > 0 })
		times = append(times, f.restarted(name)[0].Sub(began))
	}
	done.Store(true)
	storms.Wait()
	drain(b, db)
	report(b, "click-to-action", times, 99)
	b.ReportMetric(0, "ns/op")
}

func modelConfig(model *qwentest.Server) string {
	return fmt.Sprintf("model: {base_url: %q, name: %q, api_key: %q}\n", model.URL, model.Model, model.Key)
}

// BenchmarkManyIncidents opens 200 at once. Every tenth is critical, and the model takes 2 s a call.
func BenchmarkManyIncidents(b *testing.B) {
	c, f := platforms["slack"](b, chattest.Socket), newFleet(b, 200)
	s := newSite(b, c)
	db := s.durable(modelConfig(qwentest.New(b, qwentest.Options{Delay: 2 * time.Second})) + f.services(1))
	began := time.Now()
	flood(b, s.URL+"/webhooks/alert", f.size, func(n int) string {
		return fmt.Sprintf(`{"name":"Down","service":"s%d","severity":%q}`, n, map[bool]string{true: "critical", false: "warning"}[n%10 == 9])
	})
	rig.Eventually(b, "every card", func() bool {
		return len(slices.DeleteFunc(c.Core().Messages(), func(m chattest.Message) bool { return !strings.Contains(m.Text, "Diagnosis: ") })) == f.size
	})
	b.ReportMetric(time.Since(began).Seconds(), "s-all-cards")
	rig.Eventually(b, "every revision", func() bool { return count(b, db, `SELECT count(*) FROM looks WHERE revising`) == 0 })
	b.ReportMetric(float64(count(b, db, `
		SELECT max(place) FROM (
			SELECT severity, row_number() OVER (ORDER BY min(at)) AS place FROM model_calls JOIN incidents i ON i.id = incident_id GROUP BY i.id) calls
		WHERE severity = 'critical'`)), "place-of-20th-critical")
	b.ReportMetric(memoryMB(b, s.Process.Pid, "VmHWM"), "MB-peak")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkOverhead sets the time from alert to the model's diagnosis in chat against that of a source (500 ms) and the model (2 s).
func BenchmarkOverhead(b *testing.B) {
	const source, thinking = 500 * time.Millisecond, 2 * time.Second
	c, f, model := platforms["slack"](b, chattest.Socket), newFleet(b, 10), qwentest.New(b, qwentest.Options{Delay: thinking})
	f.delay.Store(int64(source))
	s := newSite(b, c)
	s.durable(modelConfig(model) + f.services(1))
	var worst time.Duration
	for i := range f.size {
		began := time.Now()
		s.post("alert", fmt.Sprintf(`{"name":"Down","service":"s%d"}`, i))
		await(c, fmt.Sprint("Diagnosis: s", i), "by "+model.Model)
		worst = max(worst, time.Since(began))
	}
	b.ReportMetric(worst.Seconds()/(source+thinking).Seconds(), "worst-ratio")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkSoak keeps a storm up for ten minutes: every five seconds 10,000 alerts, a tenth of them new.
func BenchmarkSoak(b *testing.B) {
	s := newSite(b, platforms["slack"](b, chattest.Socket))
	services, service := outage(b)
	db := s.durable("services:\n" + services)
	var resident []float64
	tick := time.NewTicker(5 * time.Second)
	defer tick.Stop()
	for round := range 120 {
		flood(b, s.URL+"/webhooks/alertmanager", 100, func(n int) string { return alertGroup(round*1000+n*100, 100, service) })
		<-tick.C
		resident = append(resident, memoryMB(b, s.Process.Pid, "VmRSS"))
	}
	drain(b, db)
	b.ReportMetric(slices.Max(resident[12:24]), "MB-minute-2")
	b.ReportMetric(slices.Max(resident[108:]), "MB-minute-10")
	b.ReportMetric(memoryMB(b, s.Process.Pid, "VmHWM"), "MB-peak")
	b.ReportMetric(0, "ns/op")
}
