package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
)

// How surely a fault is the cause. From likely up, it outranks what metrics and logs suggest.
const (
	shared   = 0.97 // a node, quota or server that accounts for others' faults
	certain  = 0.9  // Kubernetes states it, and it cannot follow from trouble elsewhere
	strong   = 0.8
	likely   = 0.65
	possible = 0.52
	symptom  = 0.4
	faint    = 0.2
)

// A fault is a finding while the rules are still at work. Pods with the same one share it.
type fault struct {
	what, detail string
	weight       float64
	since        time.Time
	// inTemplate means that an earlier pod template would not have it.
	inTemplate bool
	// secondhand means that a sick dependency or node would look the same.
	secondhand bool
	mend       incident.ActionKind

	suspect  string
	about    Ref
	app      *app // nil for a node or a namespace
	pods     []*corev1.Pod
	explains []*app
}

// blame files a fault against a suspect, and returns the one on file.
func (c *cluster) blame(suspect string, about Ref, f fault, explains ...*app) *fault {
	key := [2]string{suspect, f.what}
	filed := c.faultAt[key]
	if filed == nil {
		filed, f.suspect, f.about = &f, suspect, about
		c.faultAt[key], c.faults = filed, append(c.faults, filed)
	}
	filed.weight = max(filed.weight, f.weight)
	if !f.since.IsZero() && f.since.Before(filed.since) {
		filed.since = f.since
	}
	for _, a := range explains {
		if a != filed.app && !slices.Contains(filed.explains, a) {
			filed.explains = append(filed.explains, a)
		}
	}
	return filed
}

func (c *cluster) blameApp(a *app, f fault, explains ...*app) *fault {
	f.app = a
	return c.blame(a.service, a.Ref, f, explains...)
}

func (c *cluster) blameNamespace(namespace string, f fault, explains ...*app) {
	c.blame(namespace, Ref{Kind: "Namespace", Name: namespace}, f, explains...)
}

func (c *cluster) blameNode(node string, f fault, explains ...*app) {
	c.blame(node, Ref{Kind: "Node", Name: node}, f, explains...)
}

// followCalls lets a service that is out explain the callers that fail for want of it.
func (c *cluster) followCalls() {
	worst, callers := map[*app]*fault{}, map[*app][]*app{}
	for _, f := range c.faults {
		if f.app != nil && (worst[f.app] == nil || f.weight > worst[f.app].weight) {
			worst[f.app] = f
		}
	}
	for _, a := range c.apps {
		for _, callee := range a.callees {
			callers[callee] = append(callers[callee], a)
		}
	}
	for _, a := range c.apps {
		cause := worst[a]
		// A rollout that is stuck behind healthy old pods hurts no caller.
		if cause == nil || cause.weight < possible || len(cause.pods) > 0 && a.rolls && !a.short() {
			continue
		}
		for queue, seen := []*app{a}, map[*app]bool{a: true}; len(queue) > 0; queue = queue[1:] {
			for _, caller := range callers[queue[0]] {
				own := worst[caller]
				if seen[caller] || own != nil && (!own.secondhand || slices.Contains(own.explains, a)) || own == nil && !caller.cutOff() {
					continue
				}
				seen[caller], queue = true, append(queue, caller)
				c.blameApp(a, *cause, caller)
			}
		}
	}
}

// concerned returns the incident's services and all that they call, or nil if none of them is here.
func (c *cluster) concerned() map[*app]bool {
	var queue []*app
	for _, a := range c.apps {
		if slices.Contains(c.Services, a.service) || slices.Contains(c.Services, a.Name) || slices.ContainsFunc(a.fronts, func(f *front) bool { return slices.Contains(c.Services, f.Name) }) {
			queue = append(queue, a)
		}
	}
	if len(queue) == 0 {
		return nil
	}
	found := map[*app]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		if !found[queue[0]] {
			found[queue[0]], queue = true, append(queue, queue[0].callees...)
		}
	}
	return found
}

// maxFindings is more than anyone reads.
const maxFindings = 100

func (c *cluster) findings(from time.Time) []incident.Finding {
	concerned := c.concerned()
	var findings []incident.Finding
	for _, f := range c.faults {
		out := incident.Finding{Service: f.suspect, Fault: f.what, Weight: f.weight, Since: f.since,
			Detail: incident.Shorten(redact.Text(phrase.OneLine(f.detail)), 500),
			Origin: incident.Origin{Source: Source, Query: f.about.describe()}}
		if len(f.pods) > 1 {
			out.Detail += fmt.Sprintf(" (%d pods)", len(f.pods))
		}
		if f.inTemplate && f.app != nil && c.justRolledOut(f.app) {
			out.Mends = append(out.Mends, incident.Rollback)
		}
		if f.mend != "" {
			out.Mends = append(out.Mends, f.mend)
		}
		related := len(c.Services) == 0 || slices.Contains(c.Services, f.suspect) || concerned[f.app]
		for _, a := range f.explains {
			out.Explains, related = append(out.Explains, a.service), related || concerned[a]
		}
		// Most clusters have something broken that no alert is about. A new fault may still act through a call that nothing declares.
		switch {
		case related:
		case !f.since.IsZero() && f.since.Before(from):
			out.Weight = min(out.Weight, faint)
		case concerned != nil:
			out.Weight = min(out.Weight, ifElse(f.since.IsZero(), symptom, possible))
		}
		findings = append(findings, out)
	}
	slices.SortStableFunc(findings, func(a, b incident.Finding) int { return cmp.Compare(b.Weight, a.Weight) })
	return findings[:min(len(findings), maxFindings)]
}

// describe is the command with which a person sees the object.
func (r Ref) describe() string {
	command := "kubectl describe " + strings.ToLower(r.Kind) + " " + r.Name
	if r.Namespace != "" {
		command += " -n " + r.Namespace
	}
	return command
}

// A meaning is what a message says when it holds one of some phrases, which are in lower case.
type meaning struct {
	what    string
	phrases []string
}

// interpret returns the first meaning that fits, or otherwise.
func interpret(message string, meanings []meaning, otherwise string) string {
	for _, m := range meanings {
		if has(message, m.phrases...) {
			return m.what
		}
	}
	return otherwise
}

func has(message string, phrases ...string) bool {
	message = strings.ToLower(message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
