// Package action is the only code that changes anything outside Deputy.
//
// Actions are a closed set: the configuration allows them, a Planner resolves
// one to absolute values without writing, and a Runner carries out a step that
// people approved. A Runner sends each write once and never retries it.
package action

import (
	"context"
	"errors"

	"deputy/internal/incident"
)

// An Offer is an action that is allowed for a service.
type Offer struct {
	Service string
	Name    string
	Kind    incident.ActionKind
	About   string
	Params  map[string]Param
	// Keys are glob patterns for the recorded flag and setting changes that a revert can take back.
	Keys []string
	// Withheld says why the action cannot be used now, and what to do instead.
	Withheld string
}

// A Request asks for one action to be planned.
type Request struct {
	Service string
	Name    string
	// Args have been checked against the offer's parameters, with defaults filled in.
	Args map[string]string
	// Change is the one that a revert takes back.
	Change *incident.Change
	// Earlier are the steps that run before this one, whose effects its expected values must allow for.
	Earlier []incident.Step
}

// A Planner only reads. Its refusals are sentences for people.
type Planner interface {
	// Driver is the name that its steps carry.
	Driver() string
	Offers(ctx context.Context, service string) ([]Offer, error)
	// Plan returns one step, with its undo and any criterion of recovery that comes with it.
	Plan(ctx context.Context, r Request) (incident.Plan, error)
	// DryRun tries a step without effect, and says what it learnt.
	DryRun(ctx context.Context, step incident.Step) (string, error)
}

// A Result is what the target said to a write.
type Result struct {
	Detail string
	// Ref names what the write made, for a later step to refer to.
	Ref string
}

// A Runner writes.
type Runner interface {
	// Run sends the write once. An error that wraps ErrNotApplied or ErrMoved
	// means that nothing changed. After any other, the outcome is unknown.
	Run(ctx context.Context, step incident.Step, operation string) (Result, error)
	// Applied inspects the target after a crash or a time-out. False means only that the change does not show.
	Applied(ctx context.Context, step incident.Step, operation string) (bool, error)
}

// A Driver acts on one kind of target.
type Driver interface {
	Planner
	Runner
}

var (
	// ErrNotApplied says that the target refused the write, or never got it.
	ErrNotApplied = errors.New("not applied")
	// ErrMoved says that the target is no longer as it was approved, so no write was made.
	ErrMoved = errors.New("the target changed since the proposal")
)

// Keys of Step.Expect that are bookkeeping, which cards leave out.
const (
	// Definition fingerprints the action's configuration.
	Definition = "definition"
	// RecordedChange is the id of the change that a revert takes back. A newer one for its key stops the step.
	RecordedChange = "change"
)
