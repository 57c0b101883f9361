package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"deputy/internal/incident"
	"deputy/tools/action"
	"deputy/tools/kubernetes/snapshot"
)

// Keys of Step.Expect, worded for the card's "if KEY is still VALUE".
const (
	itsUID      = "its uid"
	itsTemplate = "its template"
	itsCount    = "its replica count"
	itsRestart  = "its last restart"
)

func revisionKey(number string) string { return "revision " + number }

// observed returns the values that a step can be conditional on.
func observed(w *snapshot.Workload) map[string]string {
	return map[string]string{
		itsUID:      string(w.Meta.UID[:min(len(w.Meta.UID), 13)]),
		itsTemplate: label(w.Template),
		itsCount:    strconv.Itoa(int(w.Want)),
		itsRestart:  cmp.Or(incident.Shorten(w.Template.Annotations[snapshot.RestartedAt], 40), "none"),
	}
}

// label names a template by its first image, for people, and by its fingerprint.
func label(t *corev1.PodTemplateSpec) string {
	image := ""
	if len(t.Spec.Containers) > 0 {
		image = snapshot.ShortImage(t.Spec.Containers[0].Image)
	}
	return incident.Shorten(image, 48) + " #" + snapshot.Fingerprint(t)
}

// Plan pins an action to absolute values, allowing for the steps before it.
func (d *Driver) Plan(ctx context.Context, r action.Request) (incident.Plan, error) {
	g, err := d.grant(ctx, r.Service, r.Name)
	if err != nil {
		return incident.Plan{}, err
	}
	target, now := g.String(), observed(g.Workload)
	for _, earlier := range r.Earlier {
		if earlier.Driver != d.Driver() || earlier.Target != target {
			continue
		} else if earlier.Kind == incident.Scale {
			now[itsCount] = earlier.Args["replicas"]
			continue
		} else if earlier.Kind == incident.Rollback {
			now[itsTemplate] = earlier.Expect[revisionKey(earlier.Args["revision"])]
		}
		delete(now, itsRestart) // it will be the time at which that step ran
	}
	step := func(undoing bool, args, expect map[string]string) []incident.Step {
		expect[itsUID] = now[itsUID]
		return []incident.Step{{Service: r.Service, Name: r.Name, Kind: g.Offer.Kind, Driver: d.Driver(), Target: target, Args: args, Expect: expect, Undoing: undoing}}
	}
	plan := incident.Plan{Criteria: []incident.Criterion{{Kind: incident.ByRollout, Service: r.Service, Query: target}}}
	switch g.Offer.Kind {
	case incident.Restart:
		if now[itsCount] == "0" {
			return plan, incident.Conflict("The %s has no pods to restart.", target)
		}
		expect := map[string]string{itsTemplate: now[itsTemplate]}
		if last, known := now[itsRestart]; known {
			expect[itsRestart] = last
		}
		plan.Steps = step(false, nil, expect)
	case incident.Scale:
		to, err := d.count(ctx, g, now[itsCount], r.Args["replicas"])
		if err != nil {
			return plan, err
		}
		plan.Steps = step(false, map[string]string{"replicas": to}, map[string]string{itsCount: now[itsCount]})
		plan.Undo = step(true, map[string]string{"replicas": now[itsCount]}, map[string]string{itsCount: to})
		if to == "0" {
			plan.Criteria = nil // no pods are no sign of health
		}
	default:
		from, to, err := d.revisions(ctx, g.Workload, now[itsTemplate], r.Args["revision"])
		if err != nil {
			return plan, err
		}
		back := func(undoing bool, from, to snapshot.Revision) []incident.Step {
			number := strconv.FormatInt(to.Number, 10)
			return step(undoing, map[string]string{"revision": number}, map[string]string{itsTemplate: label(from.Template), revisionKey(number): label(to.Template)})
		}
		plan.Steps, plan.Undo = back(false, from, to), back(true, to, from)
	}
	return plan, nil
}

// count returns the count to scale to. By default that takes back a scale-down, or else adds half.
func (d *Driver) count(ctx context.Context, g grant, now, asked string) (string, error) {
	if asked == now {
		return "", incident.Conflict("The %s already has %s replicas.", g.Ref, now)
	} else if asked != "" {
		return asked, nil
	}
	have, _ := strconv.Atoi(now)
	want := have + max(1, (have+1)/2)
	snap, err := d.source.Load(ctx, g.Namespace, "", "ReplicaSet", "Event")
	if err != nil {
		return "", err
	} else if down, ok := snap.LastScaleDown(g.Workload); ok && int(down.From) > have {
		want = int(down.From)
	}
	if want = min(max(want, int(g.min)), int(g.max)); want <= have {
		return "", incident.Conflict("The %s has %d replicas, and the configuration allows at most %d.", g.Ref, have, g.max)
	}
	return strconv.Itoa(want), nil
}

func (d *Driver) history(ctx context.Context, w *snapshot.Workload) ([]snapshot.Revision, error) {
	kind := "ControllerRevision"
	if w.Kind == "Deployment" {
		kind = "ReplicaSet"
	}
	selector, err := metav1.LabelSelectorAsSelector(w.Selector)
	if err != nil {
		return nil, err
	}
	snap, err := d.source.Load(ctx, w.Namespace, selector.String(), kind)
	if err != nil {
		return nil, err
	}
	history := snap.History(w)
	slices.Reverse(history)
	return history, nil
}

// revisions returns the present revision and the one to go back to. A restart makes a revision
// too, so by default that is the newest that really differs, or an older one that still serves.
func (d *Driver) revisions(ctx context.Context, w *snapshot.Workload, now, asked string) (from, to snapshot.Revision, err error) {
	history, err := d.history(ctx, w)
	if err != nil {
		return from, to, err
	}
	current := func(r snapshot.Revision) bool { return label(r.Template) == now }
	i := slices.IndexFunc(history, current)
	if i < 0 {
		return from, to, incident.Unavailable("The %s has just changed, and its controller has not yet recorded the revision. Try again.", w.Ref)
	}
	from = history[i]
	if asked != "" {
		var numbers []string
		for _, r := range history {
			if numbers = append(numbers, fmt.Sprint(r.Number)); fmt.Sprint(r.Number) == asked && current(r) {
				return from, to, incident.Conflict("The %s already runs the template of revision %s.", w.Ref, asked)
			} else if fmt.Sprint(r.Number) == asked {
				return from, r, nil
			}
		}
		return from, to, incident.NotFound("The %s has no revision %s. It has %s.", w.Ref, asked, strings.Join(numbers, ", "))
	}
	others := slices.DeleteFunc(history, func(r snapshot.Revision) bool {
		return current(r) || slices.Contains(abandoned(w), snapshot.Fingerprint(r.Template))
	})
	if len(others) == 0 {
		return from, to, incident.Conflict("The %s has no earlier revision to go back to.", w.Ref)
	}
	return from, others[max(0, slices.IndexFunc(others, func(r snapshot.Revision) bool { return r.Ready > 0 }))], nil
}

// abandoned returns the fingerprints of the templates that Deputy has rolled back from.
func abandoned(w *snapshot.Workload) []string {
	return strings.Fields(w.Meta.Annotations[abandonedKey])
}
