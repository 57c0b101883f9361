package server

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"deputy/bot"
	"deputy/internal/incident"
	"deputy/internal/telemetry"
)

func metrics(b *bot.Bot, version string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(telemetry.Collectors()...)
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), gauges{b, version})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// gauges are read at each scrape.
type gauges struct {
	bot     *bot.Bot
	version string
}

// Describe sends nothing, since most gauges are absent while Postgres is down.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (c gauges) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("deputy_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	truth := map[bool]float64{true: 1}
	gauge("build_info", "The version, as a label.", 1, prometheus.Labels{"version": c.version})
	for _, to := range c.bot.Chats {
		gauge("chat_connected", "0 while the platform's socket is down.", truth[to.Connected()], prometheus.Labels{"platform": to.Platform()})
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	g, err := c.bot.Agent.Gauges(ctx)
	if gauge("database_up", "0 while Postgres does not answer.", truth[err == nil], nil); err != nil {
		return
	}
	for _, state := range incident.OpenStates {
		gauge("incidents_open", "Open incidents.", float64(g.Open[state]), prometheus.Labels{"state": string(state)})
	}
	gauge("proposals_pending", "Proposals that wait for a decision.", float64(g.Pending), nil)
	gauge("inbox_waiting", "Groups of deliveries that are stored and not yet correlated.", float64(g.Inbox), nil)
	gauge("inbox_parked", "Groups of deliveries that could not be correlated.", float64(g.Parked), nil)
	gauge("events_unsealed", "Events that are not yet in the audit chain.", float64(g.Unsealed), nil)
	gauge("jobs_failing", "Jobs that have failed more than three times running.", float64(g.Failing), nil)
	gauge("jobs_overdue_seconds", "How long the job that has waited longest has been due.", g.Overdue, nil)
}
