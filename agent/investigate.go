package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"deputy/agent/diagnose"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/tools"
)

// relookDelay lets the alerts of one outage gather, so that they cause one fresh look.
const relookDelay = 20 * time.Second

// sampleAlerts returns up to 20 of an incident's alerts: one of each name and service, firing and earliest first.
func sampleAlerts(ctx context.Context, q sqlx.QueryerContext, id incident.ID) ([]incident.Alert, error) {
	return store.SelectJSON[incident.Alert](ctx, q, `
		SELECT a.body::jsonb || jsonb_build_object('firing', a.firing)
		FROM (SELECT * FROM (
			SELECT DISTINCT ON (name, service) key, firing, starts_at FROM alerts WHERE incident_id = $1
			ORDER BY name, service, firing DESC, starts_at, key) kinds
			ORDER BY firing DESC, starts_at, key LIMIT 20) sample
		JOIN alerts a ON a.key = sample.key AND a.incident_id = $1
		ORDER BY a.firing DESC, a.starts_at, a.key`, id)
}

// investigate sweeps, ranks, and posts the rules' diagnosis and proposal. The model revises them afterwards.
func (a *Agent) investigate(ctx context.Context, id incident.ID) error {
	inc, err := readIncident(ctx, a.DB.DB, id, "")
	if err != nil || !inc.Open() {
		return err
	}
	env := a.EnvironmentOf(inc.Env)
	facts, seen, err := a.gather(ctx, env, inc)
	if err != nil {
		return err
	}
	found, err := a.byRules(ctx, env, &facts)
	if err != nil {
		return err
	}
	return a.edit(ctx, id, func(e *edit) error {
		var number int
		if err := e.GetContext(ctx, &found.first, `SELECT NOT EXISTS (SELECT FROM events WHERE incident_id = $1 AND kind IN ($2, $3))`,
			id, incident.EventDiagnosed, incident.EventNote); err != nil {
			return err
		}
		revising := a.Model != nil && env.known && e.inc.Open() && !e.closes(found)
		err := e.GetContext(ctx, &number, `
			WITH earlier AS (UPDATE looks SET revising = false WHERE incident_id = $1 AND revising)
			INSERT INTO looks (incident_id, number, at, facts, diagnosis, revising)
			SELECT $1, coalesce(max(number), 0) + 1, $2, $3, $4, $5 FROM looks WHERE incident_id = $1 RETURNING number`,
			id, facts.Case.Scope.To, store.JSON[Facts]{V: facts}, store.JSON[incident.Diagnosis]{V: found.Diagnosis}, revising)
		if err != nil {
			return err
		}
		if err := e.keepObservation(ctx, number, seen); err != nil {
			return err
		}
		if revising {
			e.enqueue(jobRevise)
		}
		if err := e.retireMessage(ctx); err != nil { // a look follows each reopening
			return err
		}
		e.diagnosed(found.Diagnosis)
		return e.follow(ctx, found)
	})
}

// gather reads everything that a diagnosis is drawn from.
func (a *Agent) gather(ctx context.Context, env *Environment, inc incident.Incident) (facts Facts, seen incident.Observation, err error) {
	if inc.Kind == incident.KindTicket {
		facts, err = a.gatherTicket(ctx, env, inc)
		return facts, seen, err
	}
	alerts, err := sampleAlerts(ctx, a.DB.DB, inc.ID)
	if err != nil {
		return facts, seen, err
	}
	retrieved := a.retrieve(ctx, inc, alerts)
	ruled := make(chan []incident.Alert, 1)
	go func() { ruled <- ruledAlerts(ctx, env, alerts) }()
	scope := a.scopeOf(env, inc, alerts)
	seen, ranking, err := a.observe(ctx, env, inc, scope)
	if err != nil {
		return facts, seen, err
	}
	ranking.Suspects = ranking.Suspects[:min(len(ranking.Suspects), 10)]
	involved := distinct(slices.Concat(topSuspects(ranking, 3), inc.Services), 8)
	// An empty scope would mean any service, which suits only an incident that names none.
	scope.Services = distinct(slices.Concat(scope.Services, topSuspects(ranking, 5)), 2*maxScope)
	c := diagnose.Case{Incident: inc, Alerts: alerts, Scope: scope, Ranking: ranking, Gaps: seen.Gaps, Seen: servicesSeen(seen)}
	c.Changes = slices.DeleteFunc(slices.Clone(seen.Changes), func(ch incident.Change) bool { return !inScope(scope, ch.Service) })
	slices.SortStableFunc(c.Changes, func(x, y incident.Change) int { return y.At.Compare(x.At) })
	c.Changes = c.Changes[:min(len(c.Changes), 100)]
	c.Edges = slices.DeleteFunc(slices.Clone(seen.Edges), func(e incident.Edge) bool { return !inScope(scope, e.Caller) && !inScope(scope, e.Callee) })

	facts.Changes = slices.DeleteFunc(slices.Clone(c.Changes), func(ch incident.Change) bool {
		return !slices.Contains(involved, ch.Service) || scope.AlertAt.Sub(ch.At) > 2*time.Hour
	})
	facts.Changes = facts.Changes[:min(len(facts.Changes), 5)]
	optionsCtx, cancel := context.WithTimeout(ctx, tools.Timeout)
	defer cancel()
	c.Options, facts.Withheld = env.actions.Options(optionsCtx, involved, c.Changes)
	evidence, err := ledger{a, inc.ID}.Evidence(ctx)
	if err != nil {
		return facts, seen, err
	}
	c.Context = slices.DeleteFunc(evidence, func(e incident.Evidence) bool { return e.Tool != noteTool })
	facts.Case = c
	err = a.inform(ctx, env, &facts, retrieved)
	withRules := <-ruled
	for i := range facts.Case.Options {
		addCriteria(env, &facts.Case.Options[i].Plan, inc, withRules)
	}
	return facts, seen, err
}

func inScope(scope tools.Scope, service string) bool {
	return len(scope.Services) == 0 || slices.Contains(scope.Services, service)
}

func servicesSeen(o incident.Observation) []string {
	var names []string
	for _, s := range o.Series {
		names = append(names, s.Service)
	}
	for _, l := range o.Logs {
		if len(names) == 0 || names[len(names)-1] != l.Service {
			names = append(names, l.Service)
		}
	}
	for _, f := range o.Findings {
		names = append(names, f.Service)
	}
	return distinct(names, 500)
}

// diagnosed logs a diagnosis.
func (e *edit) diagnosed(d incident.Diagnosis) {
	text := fmt.Sprintf("Diagnosis by %s: %s", cmp.Or(d.Model, "the rules"), d.Cause)
	if d.Service != "" {
		text = fmt.Sprintf("%s (%s, %s confidence).", strings.TrimSuffix(text, "."), d.Service, d.Confidence)
	}
	e.record(incident.EventDiagnosed, text, d)
	e.notifyPager()
}

// relook investigates again only if alerts that joined since the last look change the picture.
func (a *Agent) relook(ctx context.Context, id incident.ID) (again time.Time, err error) {
	err = a.edit(ctx, id, func(e *edit) error {
		look, err := lastLook(ctx, e, id)
		if err != nil || !e.inc.Open() {
			return err
		} else if look == nil {
			again = e.Now.Add(relookDelay)
			return nil
		}
		var firing []struct {
			Service string
			Since   time.Time
		}
		if err := e.SelectContext(ctx, &firing, `
			SELECT service, min(starts_at) AS since FROM alerts WHERE incident_id = $1 AND firing GROUP BY service`, id); err != nil {
			return err
		}
		c, accused := look.Facts.Case, look.Diagnosis.Service
		explained := slices.Concat(c.Incident.Services, []string{"", accused}, e.env.graph.Load().dependents(accused))
		for _, f := range firing {
			alreadySeen := f.Since.Before(look.At) && slices.Contains(c.Scope.Services, f.Service)
			if !alreadySeen && !slices.Contains(explained, f.Service) {
				e.enqueue(jobInvestigate)
			}
		}
		return nil
	})
	return again, err
}
