package incident

import (
	"maps"
	"slices"
	"strings"
)

// An ActionKind says what an action does, whatever carries it out.
type ActionKind string

const (
	Restart  ActionKind = "restart"
	Rollback ActionKind = "rollback"
	Scale    ActionKind = "scale"
	Revert   ActionKind = "revert"
	Custom   ActionKind = "custom"
	Publish  ActionKind = "publish" // a public message
)

// A Step is one write, with every argument resolved to an absolute value.
type Step struct {
	Service string            `json:"service"`
	Name    string            `json:"name"` // the action's name in the configuration
	Kind    ActionKind        `json:"kind"`
	Driver  string            `json:"driver"` // http, kubernetes, docker, github
	Target  string            `json:"target" doc:"What is written to, free of secrets"`
	Args    map[string]string `json:"args,omitempty"`
	// Expect is the target as it was observed. The write is conditional on it.
	Expect map[string]string `json:"expect,omitempty"`
	// Undoing marks the step that takes back an action of this name.
	Undoing bool `json:"undoing,omitempty"`
}

// String is the step as a person would type it: checkout scale replicas=6.
func (s Step) String() string {
	words := []string{s.Service, s.Name}
	if s.Undoing {
		words = []string{s.Service, "undo", s.Name}
	}
	for _, k := range slices.Sorted(maps.Keys(s.Args)) {
		words = append(words, k+"="+s.Args[k])
	}
	return strings.Join(words, " ")
}

// A CriterionKind is a way of telling that a service recovered.
type CriterionKind string

const (
	ByPromQL  CriterionKind = "promql"  // Query returns fresh samples
	ByAlert   CriterionKind = "alert"   // the rule named by Query is inactive while its inputs are fresh
	ByRollout CriterionKind = "rollout" // the step's target is ready
	ByProbe   CriterionKind = "probe"   // the service's configured HTTP probe passes
	ByRecord  CriterionKind = "record"  // the read tool named by Query, given Args, satisfies Condition
)

// A Criterion of recovery is fixed before approval.
type Criterion struct {
	Kind      CriterionKind     `json:"kind"`
	Service   string            `json:"service,omitempty"`
	Query     string            `json:"query,omitempty"`
	Args      map[string]string `json:"args,omitempty"` // for ByAlert, the alert's labels
	Condition string            `json:"condition,omitempty"`
}

// A Plan is what a proposal will run: ordered steps, their undo, and how recovery is judged.
type Plan struct {
	Steps []Step `json:"steps"`
	Undo  []Step `json:"undo,omitempty"`
	// Criteria must all hold. With none, the card says that Deputy cannot verify.
	Criteria []Criterion `json:"criteria,omitempty"`
}

// String names the plan's steps. Equal strings mean the same fix.
func (p Plan) String() string {
	steps := make([]string, len(p.Steps))
	for i, s := range p.Steps {
		steps[i] = s.String()
	}
	return strings.Join(steps, ", then ")
}

// Services lists the services that the plan writes to, sorted.
func (p Plan) Services() []string {
	var names []string
	for _, s := range slices.Concat(p.Steps, p.Undo) {
		names = append(names, s.Service)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// An Option is one member of the closed set from which the rules or the model choose.
type Option struct {
	ID      string     `json:"id"` // A1, A2, ...
	Service string     `json:"service"`
	Kind    ActionKind `json:"kind"` // of the first step
	Plan    Plan       `json:"plan"`
	About   string     `json:"about,omitempty" doc:"The operator's description of the action"`
	// ChangeID is the recorded change that this takes back, if any.
	ChangeID string `json:"change_id,omitempty"`
	// Tried says how this fix went before, here or in a similar incident.
	Tried Tried `json:"tried,omitempty"`
}

// Tried is the history of a fix.
type Tried string

const (
	HeldBefore   Tried = "held before"
	FailedBefore Tried = "failed before" // in a similar incident: offer it last
	RuledOutHere Tried = "ruled out"     // rejected or failed in this incident: never choose it
)
