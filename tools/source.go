// Package tools defines how Deputy reads the world: the interfaces that sources
// implement, and one registry of read-only tools that serves the model's
// function calls, the HTTP API and MCP. A tool's owner registers it.
package tools

import (
	"context"
	"time"

	"deputy/internal/incident"
)

// A Scope bounds a read. Code sets it, whatever a model or a caller passes.
type Scope struct {
	Env string
	// Incident is zero for a call through the API or MCP that names none.
	Incident incident.ID
	// Services are the ones that may be read, the incident's own first. Empty means any.
	Services []string
	// Labels are those of the incident's first alert, such as its namespace.
	Labels map[string]string
	// From and To bound the time. AlertAt is when the first alert began, between them.
	From, AlertAt, To time.Time
	// Caller is the person who called a tool directly, if any.
	Caller string `json:"-"`
	Keeper Keeper `json:"-"`
}

// Bounded fills in the times that the scope leaves out.
func (s Scope) Bounded() Scope {
	if s.To.IsZero() {
		s.To = time.Now()
	}
	if s.AlertAt.IsZero() || s.AlertAt.After(s.To) {
		s.AlertAt = s.To
	}
	if s.From.IsZero() || !s.From.Before(s.To) {
		s.From = s.AlertAt.Add(-time.Hour)
	}
	return s
}

// A Source is something that Deputy sweeps before any model call.
type Source interface {
	Name() string
	// Sweep reads what the source knows about the scope's services and the
	// neighbours that it discovers. It makes few, bounded queries, and does not
	// retry. With a partial answer it returns a Gap and no error.
	Sweep(ctx context.Context, scope Scope) (incident.Observation, error)
	// Check tries the connection, for the services given. Its error names the mend.
	Check(ctx context.Context, services []string) error
}

// A Checker is a connection that can be tried. Every Source is one.
type Checker interface {
	Name() string
	Check(ctx context.Context, services []string) error
}

// A Mapper is a source that knows which service calls which. Intake uses it to fold related alerts.
type Mapper interface {
	Edges(ctx context.Context, at time.Time) ([]incident.Edge, error)
}

// Metrics is a source that answers metric_probe.
type Metrics interface {
	// Probe returns the service's series whose names contain metric, or all of them if it is empty.
	Probe(ctx context.Context, scope Scope, service, metric string) ([]incident.Series, error)
}

// Logs is a source that answers log_search.
type Logs interface {
	// Search returns the service's newest lines that contain text, in any letter
	// case, oldest first. Text is never a query. Cut says that there were more.
	Search(ctx context.Context, scope Scope, service, text string, limit int) (lines []incident.LogLine, cut bool, err error)
}

// A Health is one reading of a criterion of recovery.
type Health struct {
	State  HealthState
	Detail string // for a person: what was read
}

// A HealthState keeps "could not tell" apart from "sick": only the second can trigger an undo.
type HealthState int

const (
	Unknown HealthState = iota // no data, stale data, or traffic stopped
	Sick
	Healthy
)

// A Verifier is a source that can judge a criterion of recovery.
type Verifier interface {
	Verifies(kind incident.CriterionKind) bool
	// Verify reads the criterion at now, from samples taken after the action began at since.
	Verify(ctx context.Context, c incident.Criterion, since, now time.Time) (Health, error)
}

// ErrOtherTarget is a Verifier's answer to a criterion about another platform's target.
var ErrOtherTarget = incident.NotFound("No source can read this target.")

// A Suggester is a verifier that has its own test of a service, such as a configured probe.
type Suggester interface {
	Suggest(service string) (incident.Criterion, bool)
}

// A RuleKeeper is a verifier that can tell whether an alert's rule is its own.
type RuleKeeper interface {
	HasRule(ctx context.Context, alertName string) (bool, error)
}
