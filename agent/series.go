package agent

import (
	"context"
	"slices"

	"deputy/internal/incident"
	"deputy/tools"
)

// KeyMetrics names up to two metrics that the diagnosis rests on, and their service.
func (l Look) KeyMetrics() (service string, metrics []string) {
	for _, s := range l.Diagnosis.Suspects {
		if s.Service == l.Diagnosis.Service {
			for _, r := range s.Reasons {
				metrics = append(metrics, r.Metric)
			}
		}
	}
	return l.Diagnosis.Service, distinct(metrics, 2)
}

// KeySeries returns the series that a look's diagnosis rests on: as they were then, or read afresh up to now.
func (a *Agent) KeySeries(ctx context.Context, v *View, look Look, fresh bool) ([]incident.Series, error) {
	service, metrics := look.KeyMetrics()
	var all []incident.Series
	if env := a.EnvironmentOf(v.Env); fresh {
		for _, source := range sourcesOf[tools.Metrics](env) {
			found, err := tools.Retry(ctx, func(ctx context.Context) ([]incident.Series, error) {
				return source.Probe(ctx, a.scopeOf(env, v.Incident, v.Alerts), service, "")
			})
			if err != nil {
				return nil, err
			}
			all = append(all, env.tidy(incident.Observation{Series: found}).Series...)
		}
	} else {
		seen, err := a.observation(ctx, v.ID, look.Number)
		if err != nil {
			return nil, err
		}
		all = seen.Series
	}
	var key []incident.Series
	for _, metric := range metrics {
		if i := slices.IndexFunc(all, func(s incident.Series) bool { return s.Service == service && s.Metric == metric }); i >= 0 {
			key = append(key, all[i])
		}
	}
	return key, nil
}
