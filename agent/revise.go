package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"deputy/agent/diagnose"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/internal/telemetry"
	"deputy/tools"
)

// revise lets the model improve on the latest look's diagnosis.
func (a *Agent) revise(ctx context.Context, id incident.ID) (time.Time, error) {
	look, err := lastLook(ctx, a.DB.DB, id)
	if err != nil || look == nil || !look.Revising {
		return time.Time{}, err
	}
	found, err := a.byModel(ctx, look)
	if err != nil {
		return time.Time{}, err
	}
	return time.Time{}, a.edit(ctx, id, func(e *edit) error {
		if current, err := e.setDiagnosis(ctx, look.Number, found.Diagnosis); err != nil || !current {
			return err
		}
		if found.Model == "" {
			e.record(incident.EventModelCall, "The rules' diagnosis stands. "+found.Remark, nil)
			return nil
		}
		e.diagnosed(found.Diagnosis)
		// Once people have decided on the rules' proposal, a late opinion does not reopen the matter.
		since, err := readProposals(ctx, e, `incident_id = $1 AND NOT public AND state_at >= $2 AND state NOT IN ('pending', 'superseded')`, id, look.At)
		if err != nil || slices.ContainsFunc(since, func(p *Proposal) bool {
			return p.State != Rejected || found.terms == nil || p.Plan.String() == found.terms.Plan.String()
		}) {
			return err
		}
		return e.follow(ctx, found)
	})
}

func (a *Agent) byModel(ctx context.Context, look *fullLook) (conclusion, error) {
	inc, err := readIncident(ctx, a.DB.DB, look.Facts.Case.Incident.ID, "")
	if err != nil {
		return conclusion{}, err
	}
	stands := func(remark string) (conclusion, error) {
		look.Diagnosis.Remark = remark
		return conclusion{Diagnosis: look.Diagnosis}, nil
	}
	switch over := a.withinBudget(ctx, inc.ID); {
	case a.Model == nil || store.Attempt(ctx) > 3:
		return stands("The model's revision could not be finished.")
	case !inc.Open():
		return stands("The incident ended before the model's turn came.")
	case errors.Is(over, errOverBudget):
		return stands("The model was not asked: " + over.Error() + ".")
	case over != nil:
		return conclusion{}, over
	}
	env := a.EnvironmentOf(inc.Env)
	if err := a.markTried(ctx, &look.Facts); err != nil {
		return conclusion{}, err
	}
	var d incident.Diagnosis
	err = a.consult(ctx, inc.ID, env.registry.For(nil), func(limited context.Context, v diagnose.Investigator, l diagnose.Ledger) (err error) {
		d, err = v.Revise(limited, look.Facts.Case, look.Diagnosis, l)
		return err
	})
	if err != nil {
		return conclusion{}, err
	} else if d.Model == "" {
		return stands(d.Remark)
	}
	d.Objections = nil // the review starts afresh
	found, refused, err := a.conclude(ctx, env, &look.Facts, d)
	if refused && d.Option != look.Diagnosis.Option {
		// Otherwise a swayed model could take the right fix off the table by choosing a forbidden one.
		return stands(d.Model + " was not used: policy or the dry run refused the action that it chose.")
	}
	return found, err
}

// consult runs fn under the model's deadline. Its calls and evidence are stored even past that.
func (a *Agent) consult(ctx context.Context, id incident.ID, registry *tools.Registry, fn func(context.Context, diagnose.Investigator, diagnose.Ledger) error) error {
	limited, cancel := context.WithTimeout(ctx, cmp.Or(a.Budget.Deadline, 10*time.Minute))
	defer cancel()
	v := diagnose.Investigator{Model: a.Model, Tools: registry, Spend: func(_ context.Context, call incident.Call) error { return a.spend(ctx, id, call) }}
	if errors.Is(a.withinBudget(ctx, id), errOverBudget) {
		v.Model = nil
	}
	return cmp.Or(fn(limited, v, lastingLedger{ledger{a, id}, ctx}), ctx.Err())
}

// A lastingLedger works under the job's context instead of its caller's.
type lastingLedger struct {
	ledger
	job context.Context
}

func (l lastingLedger) Record(_ context.Context, items ...incident.Evidence) ([]incident.Evidence, error) {
	return l.ledger.Record(l.job, items...)
}

func (l lastingLedger) Evidence(context.Context) ([]incident.Evidence, error) {
	return l.ledger.Evidence(l.job)
}

var errOverBudget = errors.New("the model's budget is spent")

func (a *Agent) spend(ctx context.Context, id incident.ID, call incident.Call) error {
	call.Error = clean(call.Error, 300)
	telemetry.Tokens.WithLabelValues("input").Add(float64(max(call.InputTokens, 0)))
	telemetry.Tokens.WithLabelValues("output").Add(float64(max(call.OutputTokens, 0)))
	telemetry.Cost.Add(max(call.Cost, 0))
	err := a.DB.Tx(ctx, func(tx *store.Tx) error {
		text := fmt.Sprintf("%s read %d tokens and wrote %d in %s. %s", call.Model, call.InputTokens, call.OutputTokens, call.Latency.Round(time.Millisecond), call.Error)
		tx.Record(incident.Event{Incident: id, Kind: incident.EventModelCall, Text: text}, call)
		_, err := tx.ExecContext(ctx, `INSERT INTO model_calls VALUES ($1, $2, $3, $4, $5)`, id, tx.Now, call.InputTokens, call.OutputTokens, call.Cost)
		return err
	})
	return cmp.Or(err, a.withinBudget(ctx, id))
}

// withinBudget checks the caps for this incident, and for the last 24 hours across all replicas.
func (a *Agent) withinBudget(ctx context.Context, id incident.ID) error {
	for _, limit := range []struct {
		name, where string
		arg         any
		tokens      int
		cost        float64
	}{
		{"for this incident", `incident_id = $1`, id, a.Budget.IncidentTokens, a.Budget.IncidentCost},
		{"for the day", `at > $1`, a.DB.Now().Add(-24 * time.Hour), a.Budget.DayTokens, a.Budget.DayCost},
	} {
		var used struct{ Tokens, Cost float64 }
		err := a.DB.DB.GetContext(ctx, &used, `
			SELECT coalesce(sum(input_tokens + output_tokens), 0) AS tokens, coalesce(sum(cost), 0) AS cost FROM model_calls WHERE `+limit.where, limit.arg)
		if err != nil {
			return err
		}
		if limit.tokens > 0 && used.Tokens >= float64(limit.tokens) || limit.cost > 0 && used.Cost >= limit.cost {
			return fmt.Errorf("%w %s", errOverBudget, limit.name)
		}
	}
	return nil
}
