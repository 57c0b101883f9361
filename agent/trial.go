package agent

import (
	"context"

	"deputy/internal/incident"
	"deputy/policy"
	"deputy/tools/action"
)

// A Trial is how far an allowed action would get today. Making one changes nothing.
type Trial struct {
	action.Offer
	// Unplanned says why it cannot be proposed now, and Refused why its dry run failed.
	Unplanned, Refused error
	// Usual judges it after a sure diagnosis, and Riskiest after a doubtful one. Each is nil if policy denies that.
	Usual, Riskiest *policy.Gate
}

// TryActions plans and dry-runs each of a service's actions, and puts it to policy.
func (a *Agent) TryActions(ctx context.Context, env *Environment, service string) ([]Trial, error) {
	offers, failed := env.actions.Offers(ctx, service)
	var trials []Trial
	for _, offer := range offers {
		trial := Trial{Offer: offer}
		plan, err := env.actions.Plan(ctx, action.Choice{Service: service, Name: offer.Name}, nil)
		if err != nil {
			// An action that waits for arguments, or for a change to take back, is in order.
			if incident.CodeOf(err) != incident.CodeInvalid && !offer.TakesChange() {
				trial.Unplanned = err
			}
			plan.Steps = []incident.Step{{Service: service, Name: offer.Name, Kind: offer.Kind}}
		} else if !a.Policy.ReadOnly {
			_, trial.Refused = env.actions.DryRun(ctx, plan)
		}
		facts := policy.Facts{Env: env.Name, Kind: incident.KindAlert, Severity: incident.Critical, Plan: plan,
			Dependents: len(env.graph.Load().dependents(plan.Services()...)), Confidence: incident.LowConfidence, Objections: 3}
		trial.Riskiest = a.gateFor(facts)
		facts.Confidence, facts.Objections, facts.Plan.Criteria = incident.HighConfidence, 0, []incident.Criterion{{Kind: incident.ByAlert}}
		trial.Usual = a.gateFor(facts)
		trials = append(trials, trial)
	}
	return trials, failed
}

func (a *Agent) gateFor(facts policy.Facts) *policy.Gate {
	needs, err := a.Policy.Evaluate(facts, a.DB.Now())
	if err != nil {
		return nil
	}
	return new(a.Policy.Gate(facts, needs, 0))
}
