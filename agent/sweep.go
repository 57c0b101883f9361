package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"deputy/agent/rank"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/telemetry"
	"deputy/tools"
)

const (
	// baseline is how much of the time before an alert is read, to learn what is normal.
	baseline = 45 * time.Minute
	// maxScope bounds the services that one sweep asks for by name.
	maxScope = 40
)

// scopeOf bounds an incident's reads: its services, what they depend on, and their callers.
func (a *Agent) scopeOf(env *Environment, inc incident.Incident, alerts []incident.Alert) tools.Scope {
	now, g := a.DB.Now(), env.graph.Load()
	scope := tools.Scope{Env: env.Name, Incident: inc.ID, AlertAt: incident.Latest(inc.StartedAt, now.Add(-changeWindow)), To: now}
	scope.From = scope.AlertAt.Add(-baseline)
	own := distinct(inc.Services, maxScope/2)
	scope.Services = slices.Concat(own, g.dependencies(inc.Services...), inc.Services)
	for _, service := range own {
		scope.Services = append(scope.Services, g.callers[service]...)
	}
	if scope.Services = distinct(scope.Services, maxScope); len(alerts) > 0 {
		scope.Labels = alerts[0].Labels
	}
	return scope
}

// retryWithin is tools.Retry under one deadline.
func retryWithin[T any](ctx context.Context, limit time.Duration, read func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return tools.Retry(ctx, read)
}

// sweep reads sources in parallel. One that fails leaves a gap.
func sweep(ctx context.Context, env *Environment, sources []tools.Source, scope tools.Scope) incident.Observation {
	parts := make([]incident.Observation, len(sources))
	var wg sync.WaitGroup
	for i, source := range sources {
		wg.Go(func() {
			ctx, span := telemetry.Start(ctx, "sweep", source.Name())
			seen, err := tools.Retry(ctx, func(ctx context.Context) (incident.Observation, error) { return source.Sweep(ctx, scope) })
			span.End(err)
			if errors.Is(err, context.DeadlineExceeded) {
				err = errors.New("no answer within " + incident.Span(tools.Timeout))
			}
			if err != nil {
				seen = incident.Observation{Gaps: []incident.Gap{{Source: source.Name(), Reason: err.Error()}}}
			}
			parts[i] = env.tidy(seen)
		})
	}
	wg.Wait()
	var all incident.Observation
	for _, part := range parts {
		all.Add(part)
	}
	return all
}

// tidy returns a masked copy of what a source said, with services under their configured names.
func (env *Environment) tidy(seen incident.Observation) (o incident.Observation) {
	o.Add(seen)
	names := map[string]string{}
	name := func(service string) string {
		if _, ok := names[service]; !ok {
			names[service] = env.Service(redact.Text(service))
		}
		return names[service]
	}
	for i := range o.Series {
		s := &o.Series[i]
		s.Service, s.Metric = name(s.Service), redact.Text(s.Metric)
	}
	for i := range o.Logs {
		l := &o.Logs[i]
		l.Service, l.Text = name(l.Service), redact.Text(l.Text)
	}
	for i := range o.Changes {
		maskChange(&o.Changes[i])
		o.Changes[i].Service = name(o.Changes[i].Service)
	}
	for i, e := range o.Edges {
		o.Edges[i] = incident.Edge{Caller: name(e.Caller), Callee: name(e.Callee)}
	}
	for i := range o.Findings {
		f := &o.Findings[i]
		f.Service, f.Detail, f.Explains = name(f.Service), clean(f.Detail, 2000), slices.Clone(f.Explains)
		for j, service := range f.Explains {
			f.Explains[j] = name(service)
		}
	}
	for i := range o.Gaps {
		o.Gaps[i].Reason = clean(o.Gaps[i].Reason, 300)
	}
	return o
}

// observe sweeps and ranks. If metrics point at services that nobody asked the
// log sources about, their logs are read too.
func (a *Agent) observe(ctx context.Context, env *Environment, inc incident.Incident, scope tools.Scope) (incident.Observation, incident.Ranking, error) {
	changes, err := recordedChanges(ctx, a.DB.DB, env.Name, scope.AlertAt.Add(-changeWindow))
	if err != nil {
		return incident.Observation{}, incident.Ranking{}, err
	}
	seen := sweep(ctx, env, env.Sources, scope)
	seen.Changes = append(seen.Changes, respelled(changes, slices.Concat(servicesSeen(seen), inc.Services))...)
	seen.Edges = newGraph(append(seen.Edges, env.graph.Load().edges...)).edges
	if len(env.Sources) == 0 {
		seen.Gaps = append(seen.Gaps, incident.Gap{Source: "metrics and logs", Reason: "no source is configured for " + env.Name})
	}
	order := func() incident.Ranking {
		return a.Rank(rank.Input{Observation: seen, AlertAt: scope.AlertAt, Alerted: inc.Services})
	}
	ranking := order()
	if ranking.Confidence == incident.NoConfidence {
		if unwell := unhealthy(ctx, env, scope, seen.Gaps); len(unwell) > 0 {
			seen.Findings = append(seen.Findings, unwell...)
			ranking = order()
		}
	}
	unread := slices.DeleteFunc(topSuspects(ranking, 3), func(s string) bool { return slices.Contains(scope.Services, s) })
	logSources := slices.DeleteFunc(slices.Clone(env.Sources), func(s tools.Source) bool {
		_, hasLogs := s.(tools.Logs)
		return !hasLogs || slices.ContainsFunc(seen.Gaps, func(g incident.Gap) bool { return g.Source == s.Name() && !g.Cut })
	})
	unread = slices.DeleteFunc(unread, func(s string) bool {
		return slices.ContainsFunc(seen.Logs, func(l incident.LogLine) bool { return l.Service == s })
	})
	if len(unread) == 0 || len(logSources) == 0 {
		return seen, ranking, nil
	}
	scope.Services = unread
	for _, line := range sweep(ctx, env, logSources, scope).Logs {
		if slices.Contains(unread, line.Service) {
			seen.Logs = append(seen.Logs, line)
		}
	}
	return seen, order(), nil
}

// respelled gives a pipeline's "Checkout" the letter case in which the monitoring knows it.
func respelled(changes []incident.Change, known []string) []incident.Change {
	spelling := map[string]string{}
	for _, name := range slices.Backward(known) {
		spelling[strings.ToLower(name)] = name
	}
	for i, c := range changes {
		if !slices.Contains(known, c.Service) {
			changes[i].Service = cmp.Or(spelling[strings.ToLower(c.Service)], c.Service)
		}
	}
	return changes
}

// topSuspects names up to n suspects, or none if the ranking abstains. A faint
// one is left out, so that noise never brings a service within the model's reach.
func topSuspects(r incident.Ranking, n int) []string {
	var names []string
	for _, s := range r.Suspects[:min(len(r.Suspects), n)] {
		if r.Confidence != incident.NoConfidence && s.Score >= r.Suspects[0].Score/8 {
			names = append(names, s.Service)
		}
	}
	return names
}
