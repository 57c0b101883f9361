package prometheus

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"deputy/internal/incident"
	"deputy/internal/rig/promtest"
	"deputy/tools"
)

// Each service below had an action five minutes ago.
func TestVerificationIsIndependent(t *testing.T) {
	t.Parallel()
	p := newPast()
	for service, rates := range map[string][2]float64{"mended": {10, 0}, "broken": {5, 5}, "idle": {0, 0}} {
		p.counter(fmt.Sprintf(`requests_total{service=%q,code="200"}`, service), 5, rates[0])
		p.counter(fmt.Sprintf(`requests_total{service=%q,code="500"}`, service), 5, rates[1])
		p.counter(fmt.Sprintf(`errors_total{service=%q}`, service), 5, rates[1])
		p.gauge(fmt.Sprintf(`error_ratio{service=%q}`, service), 0.5, rates[1]/10)
	}
	p.gauge(`error_ratio{service="stale"}`, 0, 0)
	p.stop(6 * time.Minute)
	p.gauge(`error_ratio{service="died"}`, 0.5, 0)
	p.stop(3 * time.Minute)
	p.gauge(`error_ratio{service="nan"}`, 0.5, math.NaN())
	p.gauge(`error_ratio{service="half",pod="half-0"}`, 0.5, 0)
	p.gauge(`error_ratio{service="half",pod="half-1"}`, 0.5, 0.5)
	p.gauge(`error_ratio{service="new",pod="new-7d9f8b6c5-x2x4z"}`, 0.5, 0.5)
	p.stop(5 * time.Minute)
	p.gauge(`error_ratio{service="new",pod="new-5c6b8f9d7-b4k2q"}`, 0, 0)
	p.gauge(`service:errors:ratio{service="died"}`, 0, 0)
	s := source(t, promtest.Start(t, promtest.Options{History: p.series, Interval: time.Hour, Rules: []promtest.Rule{
		{Alert: "HighErrors", Expr: "error_ratio > 0.1", Labels: map[string]string{"severity": "page"}},
		{Record: "service:errors:ratio", Expr: "max by (service) (max_over_time(error_ratio[4m]))"},
	}}).URL, Config{})

	ratio := `sum(rate(requests_total{service="%[1]s",code=~"5.."}[1m])) / sum(rate(requests_total{service="%[1]s"}[1m])) < 0.01`
	count, gauge := `rate(errors_total{service="%s"}[1m]) < 1`, `error_ratio{service="%s"} < 0.01`
	for _, c := range []struct {
		name, query, service string
		want                 tools.HealthState
		says                 string
	}{
		{"recovered", ratio, "mended", tools.Healthy, "it reads 0"},
		{"recovered, by a count", count, "mended", tools.Healthy, "holds"},
		{"still failing", ratio, "broken", tools.Sick, "it reads 0.5"},
		{"as a bool", `error_ratio{service="%s"} < bool 0.01`, "broken", tools.Sick, "does not hold"},
		{"one of two conditions", `error_ratio{service="%[1]s"} < 1 and error_ratio{service="%[1]s"} < 0.1`, "broken", tools.Sick, "does not hold"},
		{"one instance of two", gauge, "half", tools.Sick, "from 0 to 0.5"},
		{"empty series", gauge, "nobody", tools.Unknown, "no samples"},
		{"empty series with a default", `(sum(error_ratio{service="%s"}) or vector(0)) < 1`, "nobody", tools.Unknown, "no samples"},
		{"stale sample", `last_over_time(error_ratio{service="%s"}[1h]) < 0.01`, "stale", tools.Unknown, "no sample"},
		{"samples stopped after the action", gauge, "died", tools.Unknown, "3 min old"},
		{"a recording rule over stale samples", `service:errors:ratio{service="%s"} < 0.01`, "died", tools.Unknown, "3 min old"},
		{"NaN", gauge, "nan", tools.Unknown, "no samples"},
		{"no traffic, so no ratio", ratio, "idle", tools.Unknown, "no number"},
		{"no traffic, so no errors", count, "idle", tools.Unknown, "traffic has stopped"},
		{"no traffic, so a gauge of 0", gauge, "idle", tools.Unknown, "traffic has stopped"},
		{"not PromQL", `%s <`, "x", tools.Unknown, "not valid PromQL"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := s.Verify(t.Context(), incident.Criterion{Kind: incident.ByPromQL, Query: fmt.Sprintf(c.query, c.service)}, p.ago(5*time.Minute), p.now)
			if err != nil || got.State != c.want || !strings.Contains(got.Detail, c.says) {
				t.Errorf("got %+v and error %v, want state %d saying %q", got, err, c.want, c.says)
			}
		})
	}
	for _, c := range []struct {
		rule, service, pod string
		want               tools.HealthState
	}{
		{"HighErrors", "mended", "", tools.Healthy},
		{"HighErrors", "new", "new-7d9f8b6c5-x2x4z", tools.Healthy},
		{"HighErrors", "broken", "", tools.Sick},
		{"HighErrors", "half", "half-0", tools.Sick},
		{"HighErrors", "idle", "", tools.Unknown},
		{"HighErrors", "died", "", tools.Unknown},
		{"HighErrors", "nan", "", tools.Unknown},
		{"HighErrors", "nobody", "", tools.Unknown},
		{"NoSuchRule", "mended", "", tools.Unknown},
	} {
		t.Run(c.rule+" of "+c.service, func(t *testing.T) {
			labels := map[string]string{"service": c.service, "pod": c.pod, "severity": "page", "cluster": "eu"}
			got, err := s.Verify(t.Context(), incident.Criterion{Kind: incident.ByAlert, Query: c.rule, Args: labels}, p.ago(5*time.Minute), p.now)
			if err != nil || got.State != c.want {
				t.Errorf("got %+v and error %v, want state %d", got, err, c.want)
			}
			if has, err := s.HasRule(t.Context(), c.rule); err != nil || has != (c.rule == "HighErrors") {
				t.Errorf("HasRule gave %v and error %v", has, err)
			}
		})
	}
}
