package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"deputy/internal/incident"
)

// checkController finds why an app lacks pods.
func (c *cluster) checkController(a *app) {
	if refusal := c.refusal(a); refusal != "" {
		c.checkRefusal(a, refusal)
		return
	}
	if a.job != nil {
		c.checkJob(a)
	}
	if !a.rolls {
		return
	}
	c.checkAutoscaler(a)
	done, state := a.Rollout()
	account := cmp.Or(a.Template.Spec.ServiceAccountName, "default")
	pinned := a.Template.Spec.NodeName
	absent := int(a.Want) > len(a.pods) && a.Have < a.Want
	switch {
	case a.Want == 0:
		c.checkEmpty(a)
	case absent && account != "default" && c.listed["ServiceAccount"] && find(c.accounts, a.Namespace, account) == nil:
		c.blameApp(a, fault{what: "its service account is missing", detail: "there is no ServiceAccount " + account, weight: certain, inTemplate: true})
	case pinned != "" && !done && c.listed["Node"] && find(c.nodes, "", pinned) == nil:
		c.blameApp(a, fault{what: "it is pinned to a node that does not exist", detail: "nodeName is " + pinned, weight: certain, inTemplate: true})
	case a.Paused && !done:
		c.blameApp(a, fault{what: "its rollout is paused", detail: state, weight: ifElse(a.short(), likely, faint)})
	case absent && c.listed["Pod"] && !slices.ContainsFunc(a.pods, func(p *corev1.Pod) bool { return !ready(p) }) && c.At.Sub(c.touched(a)) > prompt:
		c.checkIdleController(a)
	case a.Stalled != "" && !done:
		c.blameApp(a, fault{what: "its rollout is stuck", detail: state + "; " + a.Stalled, weight: possible, inTemplate: true, secondhand: true})
	case a.short() && !c.listed["Pod"]:
		c.blameApp(a, fault{what: "it is short of pods", detail: state, weight: symptom, inTemplate: true, secondhand: true})
	}
}

// touched returns the last moment at which someone is known to have changed the app, or its controller to have acted.
func (c *cluster) touched(a *app) time.Time {
	at := a.Meta.CreationTimestamp.Time
	for _, change := range a.Meta.ManagedFields {
		if change.Time != nil {
			at = incident.Latest(at, change.Time.Time)
		}
	}
	if events := c.eventsOf[a.Ref]; len(events) > 0 {
		at = incident.Latest(at, lastSeen(events[0]))
	}
	return at
}

// checkIdleController explains pods that are missing although nothing says that they were refused.
func (c *cluster) checkIdleController(a *app) {
	detail := fmt.Sprintf("%s wants %d pods and has %d", a.Ref, a.Want, len(a.pods))
	if quota := c.fullQuota(a.Namespace, "pods", "count/pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory", "count/replicasets.apps"); quota != "" {
		c.blameNamespace(a.Namespace, fault{what: "its quota is used up", detail: quota + "; " + detail, weight: strong}, a)
		return
	}
	unseen := a.Behind || a.Kind == "Deployment" && c.listed["ReplicaSet"] && !slices.ContainsFunc(a.replicaSets, func(rs *appsv1.ReplicaSet) bool { return or(rs.Spec.Replicas, 1) > rs.Status.Replicas })
	if unseen {
		c.blameControlPlane("kube-controller-manager", fault{what: "the controller manager is not acting", detail: detail + ", and no controller has tried to create them", weight: strong}, a)
	}
	c.blameApp(a, fault{what: "its pods are not being created", detail: detail, weight: likely})
}

// checkEmpty judges a workload that wants no pods. Many are parked on purpose, so it matters only if something misses it.
func (c *cluster) checkEmpty(a *app) {
	f := fault{what: "it is scaled to zero", detail: a.String() + " has replicas: 0", mend: incident.Scale}
	if a.Kind == "DaemonSet" {
		f = fault{what: "it fits no node", detail: "no node matches the selector and tolerations of " + a.String(), inTemplate: true}
	}
	down, scaled := lastScaleDown(&a.Workload, a.history, c.eventsOf[a.Ref])
	if scaled {
		f.since = down.At
	}
	unserved := slices.ContainsFunc(a.fronts, func(s *front) bool {
		return !slices.ContainsFunc(s.apps, func(b *app) bool { return b.Want > 0 || len(b.pods) > 0 && b != a })
	})
	switch {
	case len(a.fronts) > 0 && !unserved:
		return // another workload, such as the other half of a blue-green pair, serves in its place
	case unserved && (scaled || c.missed(a)), slices.Contains(c.Services, a.service):
		f.weight = certain
	case unserved:
		f.weight = likely
	case scaled:
		f.weight = possible
	default:
		return
	}
	c.blameApp(a, f)
}

func (c *cluster) checkJob(a *app) {
	for _, cond := range a.job.Status.Conditions {
		if cond.Type == batchv1.JobFailed && cond.Status == corev1.ConditionTrue && c.At.Sub(cond.LastTransitionTime.Time) < time.Hour {
			c.blameApp(a, fault{what: ifElse(cond.Reason == batchv1.JobReasonDeadlineExceeded, "its job ran past its deadline", "its job failed"),
				detail: a.job.Name + ": " + cmp.Or(cond.Message, cond.Reason), weight: likely, since: cond.LastTransitionTime.Time, secondhand: true})
		}
	}
}

func (c *cluster) checkAutoscaler(a *app) {
	hpa := c.Autoscaler(a.Ref)
	if hpa == nil {
		return
	}
	for _, cond := range hpa.Status.Conditions {
		f := fault{weight: symptom, since: cond.LastTransitionTime.Time, secondhand: true}
		if cond.Type == autoscalingv2.ScalingLimited && cond.Reason == "TooManyReplicas" {
			f.what, f.detail = "its autoscaler is at its maximum", fmt.Sprintf("%s wants more than maxReplicas: %d", hpa.Name, hpa.Spec.MaxReplicas)
			c.blameApp(a, f)
		} else if cond.Status == corev1.ConditionFalse && strings.HasPrefix(cond.Reason, "Failed") {
			f.what, f.detail, f.weight = "its autoscaler is not working", cond.Message, faint
			c.blameApp(a, f)
		}
	}
}

// Autoscaler returns the one that sets the workload's replicas, or nil.
func (s *Snapshot) Autoscaler(w Ref) *autoscalingv2.HorizontalPodAutoscaler {
	for _, hpa := range s.autoscalers {
		if (Ref{hpa.Spec.ScaleTargetRef.Kind, hpa.Namespace, hpa.Spec.ScaleTargetRef.Name}) == w {
			return hpa
		}
	}
	return nil
}

func ifElse[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
