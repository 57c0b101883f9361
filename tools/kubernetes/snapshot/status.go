package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

// Status describes a service for a reader: its rollout, faults, revisions, settings, pods and warnings. It is "" for an unknown service.
func (s *Snapshot) Status(service string) string {
	var b strings.Builder
	line := func(format string, a ...any) { fmt.Fprintf(&b, format+"\n", a...) }
	for _, f := range s.Observe(s.At).Findings {
		if f.Service == service || slices.Contains(f.Explains, service) {
			line("Fault of %s: %s: %s", f.Service, f.Fault, f.Detail)
		}
	}
	c := s.index()
	for _, a := range c.apps {
		if a.service != service {
			continue
		}
		_, state := a.Rollout()
		line("%s: %s", a.Ref, ifElse(a.rolls, state, fmt.Sprintf("%d pods", len(a.pods))))
		for i := len(a.history) - 1; i > 0 && i >= len(a.history)-3; i-- {
			line("Revision %d, %s ago: %s", a.history[i].Number, incident.Span(s.At.Sub(c.rolledOutAt(a, i))), Differences(a.history[i-1].Template, a.history[i].Template))
		}
		slices.SortStableFunc(a.pods, func(p, q *corev1.Pod) int { return cmp.Compare(troubled(q, s.At), troubled(p, s.At)) })
		for _, p := range a.pods[:min(len(a.pods), 5)] {
			line("Pod %s on %s: %s, %s%s", p.Name, cmp.Or(p.Spec.NodeName, "no node"), p.Status.Phase, ifElse(ready(p), "ready", "not ready"), restarts(p))
			for _, e := range c.eventsOf[Ref{"Pod", p.Namespace, p.Name}] {
				if e.Type == corev1.EventTypeWarning && c.isRecent(lastSeen(e)) {
					line("  %s: %s", e.Reason, tail(e.Message))
					break
				}
			}
		}
		for _, spec := range a.Template.Spec.Containers {
			line("Container %s: image %s; ports %s; %s", spec.Name, spec.Image, cmp.Or(portList(spec.Ports), "none"), memoryLimit(spec))
			for _, env := range spec.Env[:min(len(spec.Env), 30)] {
				line("  %s=%s", env.Name, ifElse(env.ValueFrom != nil, "(from a reference)", incident.Shorten(redact.Value(env.Name, env.Value), 100)))
			}
		}
	}
	return redact.Text(b.String())
}

func restarts(p *corev1.Pod) string {
	var n int32
	for _, status := range p.Status.ContainerStatuses {
		n += status.RestartCount
	}
	return ifElse(n > 0, fmt.Sprintf(", restart count %d", n), "")
}
