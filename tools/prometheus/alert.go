package prometheus

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"deputy/internal/incident"
	"deputy/tools"
)

type rules struct {
	alerting map[string][]v1.AlertingRule
	recorded map[string][]string // the queries that write each name
}

func (s *Source) rules(ctx context.Context) (rules, error) {
	result, err := s.api.Rules(ctx, nil)
	found := rules{map[string][]v1.AlertingRule{}, map[string][]string{}}
	for _, group := range result.Groups {
		for _, rule := range group.Rules {
			switch r := rule.(type) {
			case v1.AlertingRule:
				found.alerting[r.Name] = append(found.alerting[r.Name], r)
			case v1.RecordingRule:
				found.recorded[r.Name] = append(found.recorded[r.Name], r.Query)
			}
		}
	}
	return found, plain(err)
}

// HasRule reports whether this server has an alerting rule of that name, and so can verify by it.
func (s *Source) HasRule(ctx context.Context, alertName string) (bool, error) {
	found, err := s.rules(ctx)
	return len(found.alerting[alertName]) > 0, err
}

// A workload is the labels of an alert that outlive a restart: a pod stands for its siblings.
type workload map[string]string

func (k *check) workloadOf(alert map[string]string, rule v1.AlertingRule) workload {
	w := workload{}
	for _, label := range slices.Concat(k.serviceLabels(), []string{"namespace", "cluster", "env", "environment", "node"}) {
		// A label that the rule adds is not on its series.
		if _, added := rule.Labels[model.LabelName(label)]; alert[label] != "" && !added {
			w[label] = alert[label]
		}
	}
	if w["pod"] != "" {
		w["pod"] = tools.Workload(w["pod"])
	} else if alert["instance"] != "" && !slices.ContainsFunc(k.serviceLabels(), func(l string) bool { return l != "job" && w[l] != "" }) {
		w["instance"] = alert["instance"] // a machine is known by nothing else
	}
	return w
}

// covers reports whether nothing in labels says that they are another workload's.
func (w workload) covers(labels model.LabelSet) bool {
	for label, want := range w {
		if got := string(labels[model.LabelName(label)]); got != "" && got != want && (label != "pod" || tools.Workload(got) != want) {
			return false
		}
	}
	return true
}

// raised reports whether an alert with these labels can have come from the rule, which may share its name.
func raised(rule v1.AlertingRule, alert map[string]string) bool {
	for label, v := range rule.Labels {
		if got, ok := alert[string(label)]; ok && got != string(v) && label != "severity" && !strings.Contains(string(v), "{{") {
			return false
		}
	}
	return true
}

func (k *check) alert(ctx context.Context, c incident.Criterion) (tools.Health, error) {
	health := unknown("Prometheus has no rule named %s for this alert", c.Query)
	for _, rule := range k.rules.alerting[c.Query] {
		if raised(rule, c.Args) {
			var err error
			if health, err = k.inactive(ctx, rule, k.workloadOf(c.Args, rule)); health.State != tools.Healthy || err != nil {
				return health, err
			}
		}
	}
	return health, nil
}

func (k *check) inactive(ctx context.Context, rule v1.AlertingRule, w workload) (tools.Health, error) {
	expr, err := promQL.ParseExpr(rule.Query)
	if err != nil {
		return unknown("cannot read the rule %s: %v", rule.Name, err), nil
	}
	if rule.Health == v1.RuleHealthBad {
		return unknown("the rule %s fails: %s", rule.Name, rule.LastError), nil
	}
	inputs := k.inputsOf(expr, nil, 0)
	for i := range inputs {
		if err := k.narrow(ctx, &inputs[i], w); err != nil {
			return tools.Health{}, err
		}
	}
	if doubt, err := k.staleness(ctx, inputs); doubt != "" || err != nil {
		return unknown("%s", doubt), err
	}
	// The rule's state is as old as its last evaluation, so its query is also run now.
	active, err := k.instant(ctx, rule.Query, k.now)
	if err != nil {
		return tools.Health{}, err
	}
	if slices.ContainsFunc(active, func(s *model.Sample) bool { return w.covers(model.LabelSet(s.Metric)) }) ||
		slices.ContainsFunc(rule.Alerts, func(a *v1.Alert) bool { return w.covers(a.Labels) }) {
		return tools.Health{State: tools.Sick, Detail: rule.Name + " is still active"}, nil
	}
	if doubt, err := k.stillness(ctx, inputs); doubt != "" || err != nil {
		return unknown("%s", doubt), err
	}
	if b, ok := unwrap(expr).(*parser.BinaryExpr); ok && b.Op.IsComparisonOperator() {
		read, err := k.instant(ctx, measured(b).String(), k.now)
		read = slices.DeleteFunc(read, func(s *model.Sample) bool { return !w.covers(model.LabelSet(s.Metric)) })
		if err != nil || len(read) > 0 && !slices.ContainsFunc(read, func(s *model.Sample) bool { return !math.IsNaN(float64(s.Value)) }) {
			return unknown("%s is silent only because its query gives no number", rule.Name), err
		}
	}
	return tools.Health{State: tools.Healthy, Detail: fmt.Sprintf("%s is inactive, on fresh samples", rule.Name)}, nil
}

// narrow limits an input to the workload, by those of its labels that the metric has.
func (k *check) narrow(ctx context.Context, in *input, w workload) error {
	if strings.HasPrefix(in.name, "kube_pod_container_status_") && strings.HasSuffix(in.name, "_reason") {
		in.name = "kube_pod_container_status_restarts_total" // a reason is reported only while there is one
	}
	present, _, _, err := k.api.LabelNames(ctx, []string{in.String()}, k.since.Add(-time.Hour), k.now)
	for _, label := range slices.Sorted(maps.Keys(w)) {
		if slices.Contains(present, model.LabelName(label)) {
			in.matchers = append(in.matchers, tools.MatchServices(label, w[label]))
		}
	}
	return plain(err)
}
