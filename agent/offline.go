package agent

import (
	"cmp"
	"context"
	"slices"
	"time"

	"deputy/agent/diagnose"
	"deputy/agent/model"
	"deputy/agent/rank"
	"deputy/agent/review"
	"deputy/internal/incident"
	"deputy/tools"
	"deputy/tools/recording"
)

// Offline diagnoses recordings with the workflow's own ranking, rules, model loop and review, and no database.
type Offline struct {
	Model  model.Model // may be nil
	Budget model.Config
	// Options are the actions to choose from, if any. Nothing runs them.
	Options []incident.Option
}

// Findings are a diagnosis with what it cites.
type Findings struct {
	incident.Diagnosis
	Evidence []incident.Evidence `json:"evidence"`
	Calls    []incident.Call     `json:"calls,omitempty"`
}

// Diagnose names the likely cause of a recorded incident.
func (o Offline) Diagnose(ctx context.Context, r *recording.Recording) (found Findings, err error) {
	env := &Environment{Name: incident.Production, Sources: []tools.Source{r}}
	seen := env.tidy(r.Observation)
	ranking := rank.Rank(rank.Input{Observation: seen, AlertAt: r.AlertAt, Alerted: r.Alerted})
	c := diagnose.Case{
		Incident: incident.Incident{Env: env.Name, Kind: incident.KindAlert, Title: "A recorded incident", Services: r.Alerted, Severity: incident.High, StartedAt: r.AlertAt},
		Scope:    tools.Scope{Env: env.Name, AlertAt: r.AlertAt, To: r.AlertAt},
		Ranking:  ranking, Changes: seen.Changes, Edges: seen.Edges, Gaps: seen.Gaps, Seen: servicesSeen(seen), Options: o.Options,
	}
	ledger := new(diagnose.MemoryLedger)
	if found.Diagnosis, err = diagnose.Rules(ctx, c, ledger); err != nil {
		return found, err
	}
	if o.Model != nil {
		if err := o.revise(ctx, env, c, ledger, &found); err != nil {
			return found, err
		}
	}
	evidence, err := ledger.Evidence(ctx)
	found.Evidence = append([]incident.Evidence{}, evidence...)
	found.Diagnosis = review.Review(review.Input{Incident: c.Incident, Diagnosis: found.Diagnosis, Ranking: ranking, Edges: c.Edges,
		Evidence: evidence, Option: optionOf(c, found.Diagnosis)})
	return found, err
}

func (o Offline) revise(ctx context.Context, env *Environment, c diagnose.Case, ledger diagnose.Ledger, found *Findings) (err error) {
	v := diagnose.Investigator{Model: o.Model, Tools: new(tools.Registry), Spend: func(_ context.Context, call incident.Call) error {
		found.Calls = append(found.Calls, call)
		return nil
	}}
	known := func(context.Context, tools.Scope) ([]incident.Change, *graph, error) {
		return slices.Clone(c.Changes), newGraph(c.Edges), nil
	}
	if err := v.Tools.Register(env.readTools(known)...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(o.Budget.Deadline, 10*time.Minute))
	defer cancel()
	found.Diagnosis, err = v.Revise(ctx, c, found.Diagnosis, ledger)
	return err
}
