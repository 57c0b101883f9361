package snapshot

import (
	"cmp"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// refusal returns the API server's words on pods that it would not create.
func (c *cluster) refusal(a *app) string {
	for _, rs := range a.replicaSets {
		if or(rs.Spec.Replicas, 1) <= rs.Status.Replicas {
			continue
		}
		for _, cond := range rs.Status.Conditions {
			if cond.Type == appsv1.ReplicaSetReplicaFailure && cond.Status == corev1.ConditionTrue && cond.Message != "" {
				return cond.Message
			}
		}
		if message := c.warning("ReplicaSet", &rs.ObjectMeta, "", "FailedCreate"); message != "" {
			return message
		}
	}
	if job := a.job; job != nil && job.Status.Active+job.Status.Succeeded == 0 {
		return c.warning("Job", &job.ObjectMeta, "", "FailedCreate")
	}
	if a.Have < a.Want || a.Updated < a.Want {
		return cmp.Or(a.Refused, c.warning(a.Kind, a.Meta, "", "FailedCreate", "ReplicaSetCreateError"))
	}
	return ""
}

var refusals = []meaning{
	{"its service account is missing", []string{"service account", "serviceaccount"}},
	{"it omits requests or limits that the quota demands", []string{"must specify"}},
	{"its resources break the namespace's LimitRange", []string{"usage per ", "limit to request ratio"}},
	{"it breaks the namespace's pod security level", []string{"podsecurity", "security context constraint"}},
	{"its priority or runtime class is missing", []string{"priorityclass", "runtimeclass"}},
	{"an admission policy rejects its pods", []string{"denied the request", "admissionpolicy"}},
}

func (c *cluster) checkRefusal(a *app, message string) {
	if _, why, ok := strings.Cut(message, "is forbidden: "); ok {
		message = why
	}
	own := fault{what: "its pods cannot be created", detail: message, weight: symptom, since: c.touched(a)}
	whole := fault{detail: a.service + " cannot create pods: " + message, weight: shared, since: own.since}
	switch {
	case has(message, "exceeded quota"):
		_, limited, _ := strings.Cut(message, "limited: ")
		whole.what = "its " + interpret(limited, quotaKinds, "resource") + " quota is used up"
	case has(message, "failed calling webhook"):
		whole.what = "an admission webhook does not answer"
	case has(message, "being terminated"):
		whole.what = "the namespace is being deleted"
	default:
		own.what, own.weight, own.inTemplate = interpret(message, refusals, own.what), certain, true
		// A rule that stops several workloads at once is likelier to be wrong than they are.
		if !has(own.what, "limitrange", "quota", "security level", "admission policy") {
			break
		}
		for _, other := range c.faults {
			if other.what == own.what && other.app != nil && other.app.Namespace == a.Namespace {
				whole.what = "its admission rules reject the pods of several workloads"
				c.blameNamespace(a.Namespace, whole, other.app)
			}
		}
	}
	c.blameApp(a, own)
	if whole.what != "" {
		c.blameNamespace(a.Namespace, whole, a)
	}
}

var quotaKinds = []meaning{{"CPU", []string{"cpu"}}, {"memory", []string{"memory"}}, {"pod", []string{"pods"}}, {"storage", []string{"storage", "persistentvolumeclaims"}}}

// fullQuota describes a quota with nothing left of one of the resources, or returns "".
func (c *cluster) fullQuota(namespace string, resources ...corev1.ResourceName) string {
	for _, q := range c.quotas {
		for _, name := range resources {
			hard, limited := q.Status.Hard[name]
			if used := q.Status.Used[name]; limited && q.Namespace == namespace && used.Cmp(hard) >= 0 {
				return fmt.Sprintf("the quota %s allows %s=%s, and %s is in use", q.Name, name, &hard, &used)
			}
		}
	}
	return ""
}
