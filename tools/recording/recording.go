// Package recording reads and writes an incident's evidence as a folder of
// files, and serves it as a source, so that diagnosis runs with no live system.
// It opens only the files that it names, so an answer kept beside them stays unread.
package recording

import (
	"context"
	"slices"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/tools"
)

// A Recording is what the sources saw around one alert.
type Recording struct {
	Observation incident.Observation
	AlertAt     time.Time
	Alerted     []string // the services that the alert named, if any
	Namespace   string
}

// Name is what evidence calls this source.
func (*Recording) Name() string { return "recording" }

// Check always passes: Open has read everything.
func (*Recording) Check(context.Context, []string) error { return nil }

// Sweep returns the whole recording, which was bounded when it was made.
func (r *Recording) Sweep(context.Context, tools.Scope) (incident.Observation, error) {
	return r.Observation, nil
}

// Probe returns the service's series whose names contain metric, in any letter case.
func (r *Recording) Probe(_ context.Context, _ tools.Scope, service, metric string) ([]incident.Series, error) {
	var found []incident.Series
	for _, s := range r.Observation.Series {
		if s.Service == service && strings.Contains(strings.ToLower(s.Metric), strings.ToLower(metric)) {
			found = append(found, s)
		}
	}
	return found, nil
}

// Search returns the service's newest lines that contain text, oldest first.
func (r *Recording) Search(_ context.Context, _ tools.Scope, service, text string, limit int) ([]incident.LogLine, bool, error) {
	text = strings.ToLower(text)
	var found []incident.LogLine
	for _, l := range r.Observation.Logs {
		if l.Service == service && strings.Contains(strings.ToLower(l.Text), text) {
			found = append(found, l)
		}
	}
	slices.SortStableFunc(found, func(a, b incident.LogLine) int { return a.At.Compare(b.At) })
	extra := max(0, len(found)-max(limit, 0))
	return found[extra:], extra > 0, nil
}
