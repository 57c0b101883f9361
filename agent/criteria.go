package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"deputy/internal/incident"
	"deputy/tools"
)

// maxJudged bounds the services whose health one verification reads.
const maxJudged = 4

// ruledAlerts returns the first few alerts whose rules a source can evaluate.
func ruledAlerts(ctx context.Context, env *Environment, alerts []incident.Alert) []incident.Alert {
	alerts = alerts[:min(len(alerts), 2*maxJudged)]
	ruled := make([]bool, len(alerts))
	var wg sync.WaitGroup
	for i, al := range alerts {
		wg.Go(func() {
			for _, keeper := range sourcesOf[tools.RuleKeeper](env) {
				has, _ := retryWithin(ctx, 5*time.Second, func(ctx context.Context) (bool, error) { return keeper.HasRule(ctx, al.Name) })
				ruled[i] = ruled[i] || has
			}
		})
	}
	wg.Wait()
	var kept []incident.Alert
	for i, al := range alerts {
		if ruled[i] {
			kept = append(kept, al)
		}
	}
	return kept
}

// addCriteria fixes how a plan's recovery will be judged: on the services that
// it changes, and on those that alerted, since mending one may not mend the other.
func addCriteria(env *Environment, plan *incident.Plan, inc incident.Incident, ruled []incident.Alert) {
	if inc.Kind == incident.KindTicket {
		return // a healthy service says nothing of one customer's record
	}
	judged := distinct(slices.Concat(plan.Services(), inc.Services), maxJudged)
	for _, service := range judged {
		if c, ok := ownCriterion(env, service); ok {
			plan.Criteria = append(plan.Criteria, c)
			ruled = slices.DeleteFunc(slices.Clone(ruled), func(al incident.Alert) bool { return al.Service == service })
		}
	}
	for _, al := range ruled {
		if (al.Service == "" || slices.Contains(judged, al.Service)) && len(plan.Criteria) < 2*maxJudged {
			plan.Criteria = append(plan.Criteria, incident.Criterion{Kind: incident.ByAlert, Service: al.Service, Query: al.Name, Args: al.Labels})
		}
	}
}

func ownCriterion(env *Environment, service string) (incident.Criterion, bool) {
	c := incident.Criterion{Kind: incident.ByPromQL, Service: service, Query: env.Services[service].Healthy}
	if c.Query != "" && env.verifier(c.Kind) != nil {
		return c, true
	}
	for _, source := range sourcesOf[tools.Suggester](env) {
		if c, ok := source.Suggest(service); ok {
			return c, true
		}
	}
	return c, false
}

// unhealthy reads the operator's own conditions. When no series moved, one that
// fails is still evidence, and keeps Deputy from saying that nothing is wrong.
func unhealthy(ctx context.Context, env *Environment, scope tools.Scope, gaps []incident.Gap) (found []incident.Finding) {
	verifier := env.verifier(incident.ByPromQL)
	source, ok := verifier.(tools.Source)
	if !ok {
		return nil
	}
	// A source that has just failed gets only a moment.
	limit := 5 * time.Second
	if slices.ContainsFunc(gaps, func(g incident.Gap) bool { return g.Source == source.Name() && !g.Cut }) {
		limit = time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, service := range distinct(scope.Services, 2*maxJudged) {
		c := incident.Criterion{Kind: incident.ByPromQL, Service: service, Query: env.Services[service].Healthy}
		if c.Query == "" {
			continue
		}
		if health, _ := verifier.Verify(ctx, c, scope.From, scope.To); health.State == tools.Sick {
			found = append(found, incident.Finding{Service: service, Fault: "a failing health condition", Detail: clean(health.Detail, 400), Weight: 0.45,
				Origin: incident.Origin{Source: source.Name(), Query: c.Query}})
		}
	}
	return found
}

func (env *Environment) verifier(kind incident.CriterionKind) tools.Verifier {
	for _, v := range sourcesOf[tools.Verifier](env) {
		if v.Verifies(kind) {
			return v
		}
	}
	return nil
}

func spellCriterion(c incident.Criterion) string {
	switch c.Kind {
	case incident.ByAlert:
		return "the rule " + c.Query + " is inactive, on fresh data"
	case incident.ByRollout:
		return c.Service + " has rolled out and is ready"
	case incident.ByProbe:
		return "the probe of " + c.Service + " passes"
	case incident.ByRecord:
		return c.Query + ", read again, shows " + c.Condition
	}
	return c.Query
}
