package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"deputy/agent/rank"
	"deputy/internal/incident"
	"deputy/tools"
	"deputy/tools/action"
)

type logSearch struct {
	Service string `json:"service"`
	Text    string `json:"text,omitempty" jsonschema:"plain words to find"`
}

type metricProbe struct {
	Service string `json:"service"`
	Metric  string `json:"metric,omitempty" jsonschema:"part of a metric name"`
}

type changeGraph struct {
	Service string `json:"service"`
}

// A history gives the changes and dependencies that are known within a scope.
type history func(context.Context, tools.Scope) ([]incident.Change, *graph, error)

// readTools are the tools that need no policy and no actions.
func (env *Environment) readTools(known history) []tools.Tool {
	return []tools.Tool{
		tools.New("log_search", "Find a service's recent log lines.", func(ctx context.Context, scope tools.Scope, in logSearch) (tools.Result, error) {
			return env.searchLogs(ctx, scope, in.Service, in.Text)
		}),
		tools.New("metric_probe", "Compare a service's metrics before and after the alert.", func(ctx context.Context, scope tools.Scope, in metricProbe) (tools.Result, error) {
			return env.probeMetrics(ctx, scope, in.Service, in.Metric)
		}),
		tools.New("change_graph", "List a service's dependencies and recent changes.", func(ctx context.Context, scope tools.Scope, in changeGraph) (tools.Result, error) {
			return env.changeGraph(ctx, scope, known, in.Service)
		}),
	}
}

// builtinTools are the tools that every environment has.
func (a *Agent) builtinTools(env *Environment) []tools.Tool {
	return append(env.readTools(a.historyOf(env)),
		tools.New("policy_check", "Say whether policy allows an action, and who must approve.", func(ctx context.Context, scope tools.Scope, in action.Choice) (tools.Result, error) {
			return a.tryAction(ctx, env, scope, in, false)
		}),
		tools.New("remediation_simulator", "Dry-run an action. Changes nothing.", func(ctx context.Context, scope tools.Scope, in action.Choice) (tools.Result, error) {
			return a.tryAction(ctx, env, scope, in, true)
		}),
		a.searchKnowledge(),
	)
}

const (
	maxLines  = 40
	maxSeries = 25
)

// fromEach asks every source. It fails only if all do, and otherwise names those that did.
func fromEach[S any](sources []S, what string, ask func(S) error) (missing string, err error) {
	if len(sources) == 0 {
		return "", incident.NotFound("No source of %s is configured.", what)
	}
	failures := 0
	for _, source := range sources {
		if failed := ask(source); failed != nil {
			failures, err = failures+1, failed
			missing += "\nOne source could not be read: " + failed.Error()
		}
	}
	if failures < len(sources) {
		err = nil
	}
	return missing, err
}

func (env *Environment) searchLogs(ctx context.Context, scope tools.Scope, service, text string) (r tools.Result, err error) {
	if r.Service, err = scope.Service(env.Service(service)); err != nil {
		return r, err
	}
	var lines []incident.LogLine
	missing, err := fromEach(sourcesOf[tools.Logs](env), "logs", func(source tools.Logs) error {
		found, cut, err := source.Search(ctx, scope, r.Service, text, maxLines)
		lines, r.Cut = append(lines, found...), r.Cut || cut
		return err
	})
	slices.SortStableFunc(lines, func(a, b incident.LogLine) int { return b.At.Compare(a.At) })
	said := []string{fmt.Sprintf("%d log lines of %s match, newest first.%s", len(lines), r.Service, missing)}
	for _, line := range lines {
		if said = append(said, line.At.UTC().Format(time.TimeOnly)+" "+clean(line.Text, 400)); line.Origin != nil {
			r.Origin = *line.Origin
		}
	}
	r.Text, r.Query = strings.Join(said, "\n"), cmp.Or(r.Query, text)
	return r, err
}

func (env *Environment) probeMetrics(ctx context.Context, scope tools.Scope, service, metric string) (r tools.Result, err error) {
	if r.Service, err = scope.Service(env.Service(service)); err != nil {
		return r, err
	}
	var series []incident.Series
	missing, err := fromEach(sourcesOf[tools.Metrics](env), "metrics", func(source tools.Metrics) error {
		found, err := source.Probe(ctx, scope, r.Service, metric)
		series = append(series, found...)
		return err
	})
	said := []string{fmt.Sprintf("%d series of %s match.%s", len(series), r.Service, missing)}
	for _, s := range series[:min(len(series), maxSeries)] {
		said, r.Origin = append(said, rank.Describe(s, scope.AlertAt)), cmp.Or(r.Origin, s.Origin)
	}
	r.Text, r.Query, r.Cut = strings.Join(said, "\n"), cmp.Or(r.Query, metric), len(series) > maxSeries
	return r, err
}

func (a *Agent) historyOf(env *Environment) history {
	return func(ctx context.Context, scope tools.Scope) ([]incident.Change, *graph, error) {
		changes, err := recordedChanges(ctx, a.DB.DB, env.Name, scope.AlertAt.Add(-changeWindow))
		if err != nil {
			return nil, nil, err
		}
		// The sweep also found rollouts and edges that nobody posted.
		look, err := lastLook(ctx, a.DB.DB, scope.Incident)
		if look == nil {
			return changes, env.graph.Load(), err
		}
		return append(changes, look.Facts.Case.Changes...), newGraph(slices.Concat(env.graph.Load().edges, look.Facts.Case.Edges)), nil
	}
}

func (env *Environment) changeGraph(ctx context.Context, scope tools.Scope, known history, service string) (r tools.Result, err error) {
	if r.Service, err = scope.Service(env.Service(service)); err != nil {
		return r, err
	}
	changes, g, err := known(ctx, scope)
	if err != nil {
		return r, err
	}
	list := func(names []string) string { return cmp.Or(strings.Join(distinct(names, 30), ", "), "nothing known") }
	said := []string{fmt.Sprintf("%s calls: %s. It is called by: %s.", r.Service, list(g.callees[r.Service]), list(g.callers[r.Service]))}
	for _, c := range changes {
		if c.Service == r.Service || slices.Contains(g.callees[r.Service], c.Service) && inScope(scope, c.Service) {
			said = append(said, fmt.Sprintf("%s %s %s: %s", c.At.UTC().Format(time.DateTime), c.Service, c.Kind, c.Describe()))
		}
	}
	if said = distinct(said, maxLines); len(said) == 1 {
		said = append(said, "No recent change is on record.")
	}
	r.Text, r.Source, r.Query = strings.Join(said, "\n"), "changes", r.Service
	return r, nil
}

func (a *Agent) tryAction(ctx context.Context, env *Environment, scope tools.Scope, choice action.Choice, dryRun bool) (r tools.Result, err error) {
	if choice.Service, err = scope.Service(env.Service(choice.Service)); err != nil {
		return r, err
	}
	inc := incident.Incident{Kind: incident.KindManual, Severity: incident.High, StartedAt: scope.AlertAt}
	if scope.Incident != 0 {
		if inc, err = readIncident(ctx, a.DB.DB, scope.Incident, ""); err != nil {
			return r, err
		}
	}
	facts, err := a.planChoice(ctx, env, inc, choice)
	if err != nil {
		return r, err
	}
	r.Service, r.Source, r.Query = choice.Service, "policy", facts.Plan.String()
	facts.Dependents = len(env.graph.Load().dependents(facts.Plan.Services()...))
	needs, err := a.Policy.Evaluate(facts, a.DB.Now())
	if err == nil {
		err = a.Policy.Writable(ctx, a.DB.DB, env.Name)
	}
	r.Text = fmt.Sprintf("%s is allowed once %s approves. Its risk is %s: %s.", facts.Plan, needs, needs.Risk.Level(), strings.Join(needs.Risk.Reasons, ", "))
	if err == nil && dryRun {
		var said string
		said, err = env.actions.DryRun(ctx, facts.Plan)
		r.Source, r.Text = "dry run", fmt.Sprintf("This would run:\n%s\nDry run: %s. Nothing was changed.",
			strings.Join(Spell(facts.Plan).Steps, "\n"), cmp.Or(said, "the action declares none"))
	}
	if incident.CodeOf(err) != 0 {
		r.Text, err = err.Error(), nil // "no" is the answer, not a failure
	}
	return r, err
}
