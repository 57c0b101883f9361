package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"deputy/internal/incident"
)

// checkPod files the first thing that is wrong in the pod's life.
func (c *cluster) checkPod(a *app, p *corev1.Pod) {
	var f fault
	switch {
	case p.DeletionTimestamp != nil:
		if c.At.Sub(p.DeletionTimestamp.Time) > 5*time.Minute {
			f = fault{what: "a pod is stuck terminating", detail: strings.Join(append([]string{p.Name}, p.Finalizers...), ", held by "),
				weight: ifElse(a.rolls && a.short(), likely, faint), since: p.DeletionTimestamp.Time, secondhand: true}
		}
	case p.Status.Phase == corev1.PodSucceeded:
	case p.Status.Phase == corev1.PodFailed:
		f = c.failure(a, p)
	case p.Spec.NodeName == "" && len(p.Status.ContainerStatuses) == 0:
		f = c.unscheduled(a, p)
	default:
		f = c.containerFault(a, p)
		if f.what == "" && !ready(p) {
			f = c.unstarted(a, p)
		}
	}
	if f.what == "" {
		return
	}
	// Each round of a crash loop renews the Ready condition. With the kubelet's back-off, this many take over an hour.
	if slices.ContainsFunc(p.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount > 20 }) {
		f.since = p.CreationTimestamp.Time
	} else if f.since.IsZero() {
		f.since = incident.Latest(p.CreationTimestamp.Time, condition(p, corev1.PodReady).LastTransitionTime.Time)
	}
	filed := c.blameApp(a, f)
	filed.pods = append(filed.pods, p)
}

// failure explains a pod that will not run again. Such pods stay listed long after they were replaced.
func (c *cluster) failure(a *app, p *corev1.Pod) fault {
	ended := p.CreationTimestamp.Time
	for _, cond := range p.Status.Conditions {
		ended = incident.Latest(ended, cond.LastTransitionTime.Time)
	}
	for _, status := range p.Status.ContainerStatuses {
		if end := lastExit(status); end != nil {
			ended = incident.Latest(ended, end.FinishedAt.Time)
		}
	}
	superseded := a.job != nil && (a.job.Status.Succeeded > 0 || p.CreationTimestamp.Before(&a.job.CreationTimestamp))
	if superseded || !c.isRecent(ended) && c.warning("Pod", &p.ObjectMeta, "", "Evicted") == "" {
		return fault{}
	}
	f := fault{detail: cmp.Or(p.Status.Message, p.Status.Reason), weight: ifElse(a.short(), likely, faint), since: ended}
	switch reason := p.Status.Reason; {
	case reason == "Evicted" && has(f.detail, "exceeds the", "local ephemeral storage limit"):
		f.what, f.weight, f.inTemplate = "it is evicted for passing its own storage limit", strong, true
	case reason == "Evicted":
		f.what, f.weight, f.secondhand = "its pods are evicted from a node", max(f.weight, symptom), true
		if p.Spec.NodeName != "" {
			c.blameNode(p.Spec.NodeName, fault{what: "the node is evicting pods", detail: f.detail, weight: strong, since: ended}, a)
		}
	case reason == "DeadlineExceeded":
		f.what = "it ran past its deadline"
	case reason != "" && a.Template.Spec.NodeName != "" && a.rolls:
		f.what, f.weight, f.inTemplate = "the node that it is pinned to rejects its pods", ifElse(a.short(), strong, faint), true
	case reason != "":
		f.what, f.secondhand = "its node rejected or stopped the pod", true
	default:
		return c.containerFault(a, p)
	}
	return f
}

// unstarted explains a pod that has a node and is not ready, though no container reports a fault.
func (c *cluster) unstarted(a *app, p *corev1.Pod) fault {
	age := c.age(&p.ObjectMeta)
	creating := p.Status.Phase == corev1.PodPending && !slices.ContainsFunc(p.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Waiting == nil })
	if creating {
		if message := c.warning("Pod", &p.ObjectMeta, "", "FailedCreatePodSandBox", "FailedCreatePodContainer", "NetworkNotReady"); message != "" {
			return c.sandboxFault(a, p, message)
		}
		if f := c.mountFault(p); f.what != "" {
			return f
		}
	}
	for _, status := range p.Status.InitContainerStatuses {
		if run := status.State.Running; run != nil && p.Status.Phase == corev1.PodPending && c.At.Sub(run.StartedAt.Time) > time.Minute {
			return fault{what: "an init container does not finish", detail: status.Name + " has run for " + incident.Span(c.At.Sub(run.StartedAt.Time)) + a.lastComplaint(),
				weight: likely, inTemplate: true, secondhand: true}
		}
	}
	switch {
	case c.listed["Node"] && find(c.nodes, "", p.Spec.NodeName) == nil:
		return fault{what: "its node does not exist", detail: p.Name + " waits on " + p.Spec.NodeName, weight: symptom, secondhand: true}
	case len(p.Status.ContainerStatuses)+len(p.Status.InitContainerStatuses) == 0 && age > 3*prompt:
		c.blameNode(p.Spec.NodeName, fault{what: "its kubelet is not starting pods", detail: p.Name + " has had no status for " + incident.Span(age), weight: strong, since: p.CreationTimestamp.Time}, a)
		return fault{what: "its pod is not being started", detail: p.Name + " waits on " + p.Spec.NodeName, weight: symptom, secondhand: true}
	case creating && age > 2*time.Minute:
		return fault{what: "its container is not being created", weight: possible, secondhand: true,
			detail: cmp.Or(c.warning("Pod", &p.ObjectMeta, "", "Failed", "FailedSync", "Pulling"), p.Name) + ", for " + incident.Span(age)}
	}
	for _, gate := range p.Spec.ReadinessGates {
		if condition(p, gate.ConditionType).Status != corev1.ConditionTrue && age > 2*time.Minute {
			return fault{what: "a readiness gate holds it back", detail: string(gate.ConditionType) + " is not true", weight: likely}
		}
	}
	return fault{}
}

var nodeFaults = []meaning{
	{"its container runtime is down", []string{"containerd.sock", "docker.sock", "crio.sock", "dockershim", "container runtime is down", "container runtime status", "pleg is not healthy", "docker daemon"}},
	{"its pod network is broken", []string{"cni", "network plugin", "networkplugin", "setup network", "network is not ready", "no ip addresses"}},
	{"its disk is full", []string{"no space left"}},
}

func (c *cluster) sandboxFault(a *app, p *corev1.Pod, message string) fault {
	if has(message, "oom-killed", "memory limit too low", "cannot allocate memory") {
		return fault{what: "it is killed for lack of memory as it starts", detail: memoryLimit(p.Spec.Containers...) + ": " + tail(message), weight: certain, inTemplate: true}
	}
	if what := interpret(message, nodeFaults, ""); what != "" {
		c.blameNode(p.Spec.NodeName, fault{what: what, detail: tail(message), weight: certain, since: p.CreationTimestamp.Time}, a)
	}
	return fault{what: "its pod sandbox cannot be created", detail: tail(message), weight: likely, inTemplate: true, secondhand: true}
}

// tail keeps the end of a chain of wrapped errors, where the cause is.
func tail(message string) string {
	for len(message) > 220 {
		_, rest, ok := strings.Cut(message, ": ")
		if !ok {
			break
		}
		message = rest
	}
	return message
}
