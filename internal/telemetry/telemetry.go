// Package telemetry times Deputy's own work for Prometheus and, once a tracer
// is installed, traces it. With none, a span costs two clock readings. The
// exporter lives in telemetry/otlp, so that importing this stays cheap.
package telemetry

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

var (
	seconds = prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "deputy_work_seconds",
		Help:    "How long each piece of work took. The outcome is ok, refused or failed.",
		Buckets: []float64{.005, .025, .1, .5, 2.5, 10, 60}}, []string{"kind", "name", "outcome"})
	// Events counts what this replica committed to the log.
	Events = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "deputy_events_total", Help: "Events that this replica logged."}, []string{"kind"})
	// Alerts counts those that reached intake.
	Alerts = prometheus.NewCounter(prometheus.CounterOpts{Name: "deputy_alerts_received_total", Help: "Alerts that reached this replica, repeats included."})
	// Tokens counts the model's.
	Tokens = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "deputy_model_tokens_total", Help: "Tokens that the model read and wrote."}, []string{"direction"})
	// Cost adds up the model's.
	Cost = prometheus.NewCounter(prometheus.CounterOpts{Name: "deputy_model_cost_total", Help: "The model's cost, in the currency of model.prices."})

	tracer atomic.Pointer[trace.Tracer]
)

// Collectors are this package's metrics.
func Collectors() []prometheus.Collector {
	return []prometheus.Collector{seconds, Events, Alerts, Tokens, Cost}
}

// Use turns tracing on, until stop is called.
func Use(provider trace.TracerProvider) (stop func()) {
	t := provider.Tracer("deputy")
	tracer.Store(&t)
	return func() { tracer.Store(nil) }
}

// A Span is a piece of work under way.
type Span struct {
	kind, name string
	began      time.Time
	traced     trace.Span
}

// Time begins work that is timed and not traced. Kind and name become labels, so they must come from code or configuration.
func Time(kind, name string) Span { return Span{kind: kind, name: name, began: time.Now()} }

// Start is Time, and also a span of the trace in ctx.
func Start(ctx context.Context, kind, name string) (context.Context, Span) {
	s := Time(kind, name)
	if t := tracer.Load(); t != nil {
		ctx, s.traced = (*t).Start(ctx, kind+" "+name)
	}
	return ctx, s
}

// Set adds an attribute, which must hold no secret.
func (s Span) Set(key, value string) {
	if s.traced != nil {
		s.traced.SetAttributes(attribute.String(key, value))
	}
}

// Count adds a numeric attribute.
func (s Span) Count(key string, n int) {
	if s.traced != nil {
		s.traced.SetAttributes(attribute.Int(key, n))
	}
}

// End finishes the work.
func (s Span) End(err error) {
	outcome := "ok"
	if err != nil {
		if outcome = "refused"; incident.CodeOf(err) == 0 || incident.CodeOf(err) == incident.CodeUnavailable {
			outcome = "failed"
		}
	}
	seconds.WithLabelValues(s.kind, s.name, outcome).Observe(time.Since(s.began).Seconds())
	if s.traced != nil {
		if s.Set("deputy.outcome", outcome); outcome == "failed" {
			s.traced.SetStatus(codes.Error, incident.Shorten(redact.Text(err.Error()), 300))
		}
		s.traced.End()
	}
}

// Carry returns the W3C traceparent of ctx, to store beside work for later. It is empty while tracing is off.
func Carry(ctx context.Context) string {
	if tracer.Load() == nil {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// Resume continues the trace that Carry returned.
func Resume(ctx context.Context, carried string) context.Context {
	if carried == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": carried})
}
