// Package diagnose turns a ranking into a diagnosis. The rules answer first and
// need no model. The model then gets a short brief, may probe further, and its
// answer is used only as far as code can find it in the evidence. Nothing here
// can change anything outside: an action is an id from a closed set.
package diagnose

import (
	"context"
	"slices"
	"sync"
	"time"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/tools"
)

// The tools that evidence is filed under.
const (
	metricTool   = "metric_probe"
	logTool      = "log_search"
	changeTool   = "change_graph"
	noteTool     = "note"
	runbookTool  = "search_knowledge"
	lessonTool   = "lesson"
	findingsTool = "finding"
)

// A Case is everything that is known about an incident before it is diagnosed.
type Case struct {
	Incident incident.Incident
	Alerts   []incident.Alert
	Scope    tools.Scope
	Ranking  incident.Ranking
	Changes  []incident.Change
	Edges    []incident.Edge
	Gaps     []incident.Gap
	// Seen lists the services for which there is any data.
	Seen    []string
	Options []incident.Option
	// Context is already stored: people's notes, runbook sections, lessons and the results of runbook checks.
	Context  []incident.Evidence
	Verdicts []incident.Verdict
}

// services lists every service that the case knows, the suspects first.
func (c Case) services() []string {
	var all []string
	for _, s := range c.Ranking.Suspects {
		all = append(all, s.Service)
	}
	all = slices.Concat(all, c.Incident.Services, c.Scope.Services, c.Seen)
	for _, o := range c.Options {
		all = append(all, o.Service)
	}
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(all, func(name string) bool {
		defer func() { seen[name] = true }()
		return seen[name]
	})
}

// option returns the option with this id, or the zero one.
func (c Case) option(id string) incident.Option {
	if i := slices.IndexFunc(c.Options, func(o incident.Option) bool { return o.ID == id }); i >= 0 {
		return c.Options[i]
	}
	return incident.Option{}
}

// A Ledger holds one incident's evidence.
type Ledger interface {
	// Record masks, numbers and stores evidence, and returns it as stored, in the same order.
	Record(ctx context.Context, evidence ...incident.Evidence) ([]incident.Evidence, error)
	// Evidence returns all of the incident's evidence, oldest first.
	Evidence(ctx context.Context) ([]incident.Evidence, error)
}

// A MemoryLedger is a Ledger with no database. Its zero value is empty and ready.
type MemoryLedger struct {
	mu     sync.Mutex
	stored []incident.Evidence
}

// Record implements Ledger.
func (l *MemoryLedger) Record(_ context.Context, evidence ...incident.Evidence) ([]incident.Evidence, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := len(l.stored)
	for _, e := range evidence {
		e.ID = incident.EvidenceID(len(l.stored) + 1)
		e.Service, e.Text, e.Query = redact.Text(e.Service), redact.Text(e.Text), redact.Text(e.Query)
		if e.At.IsZero() {
			e.At = time.Now()
		}
		l.stored = append(l.stored, e)
	}
	return slices.Clone(l.stored[first:]), nil
}

// Evidence implements Ledger.
func (l *MemoryLedger) Evidence(context.Context) ([]incident.Evidence, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.stored), nil
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }
