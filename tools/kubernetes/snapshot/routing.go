package snapshot

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// misrouted reports, and files, a Service that is named after a workload and sends its traffic elsewhere or nowhere.
func (c *cluster) misrouted(s *front) bool {
	own := c.workloadNamed(s.Namespace, s.Name)
	if own == nil || own.Want == 0 {
		return false
	}
	// A canary or the other half of a blue-green pair has a related name or the same image.
	strangers := slices.DeleteFunc(slices.Clone(s.apps), func(a *app) bool {
		return a == own || len(a.pods) == 0 || c.front(a.Namespace, a.Name) == nil || strings.HasPrefix(a.Name, own.Name+"-") || repository(a) == repository(own)
	})
	selects := fmt.Sprintf("the Service %s selects %s, which picks %s", s.Name, labels.Set(s.Spec.Selector), join(strangers, func(a *app) string { return a.service }))
	unserved := len(own.fronts) == 0 && len(ports(&own.Template.Spec)) > 0
	endpoints := find(c.endpoints, s.Namespace, s.Name)
	f := fault{weight: strong}
	switch {
	case unserved && s.Spec.Type == corev1.ServiceTypeExternalName:
		f.what, f.detail, f.weight = "its Service is an alias that bypasses its pods", "the Service "+s.Name+" is an ExternalName for "+s.Spec.ExternalName, likely
	case unserved && len(s.Spec.Selector) == 0 && c.listed["Endpoints"] && (endpoints == nil || len(endpoints.Subsets) == 0):
		f.what, f.detail = "its Service has no selector", "the Service "+s.Name+" has no selector and no endpoints"
	case unserved && len(strangers) > 0:
		f.what, f.detail = "its Service's selector picks the wrong pods", selects
	// A pod that lacks a named port is left out of the endpoints, but one that lacks a numbered port is not.
	case slices.Contains(s.apps, own) && s.Spec.ClusterIP != corev1.ClusterIPNone && len(strangers) > 0 &&
		slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
			return p.TargetPort.StrVal == "" || declares(&strangers[0].Template.Spec, p.TargetPort)
		}):
		f.what, f.detail = "its Service's selector also picks other workloads' pods", selects
	default:
		return false
	}
	c.blameApp(own, f, s.callers...)
	return true
}

// checkDelivery finds traffic that a Service with the right pods and ports still does not deliver.
func (c *cluster) checkDelivery(s *front) {
	a := s.apps[0]
	serving, longest := map[string]bool{}, time.Duration(0) // by node
	for _, behind := range s.apps {
		for _, p := range behind.pods {
			if ready(p) && p.DeletionTimestamp == nil && matches(s.Spec.Selector, p.Labels) {
				serving[p.Spec.NodeName] = true
				if since := condition(p, corev1.PodReady).LastTransitionTime; !since.IsZero() {
					longest = max(longest, c.At.Sub(since.Time))
				}
			}
		}
	}
	if e := find(c.endpoints, s.Namespace, s.Name); e != nil && longest > 6*prompt && !anyReady(e) {
		c.blameControlPlane("kube-controller-manager", fault{what: "the controller manager is not acting", weight: strong, since: c.At.Add(-longest),
			detail: "the Service " + s.Name + " has ready pods and no endpoints"}, a)
	}
	if message := c.warning("Service", &s.ObjectMeta, "", "SyncLoadBalancerFailed", "AllocationFailed"); message != "" && len(s.Status.LoadBalancer.Ingress) == 0 {
		c.blameApp(a, fault{what: "its load balancer has no address", detail: tail(message), weight: likely})
	}
	if or(s.Spec.InternalTrafficPolicy, "") != corev1.ServiceInternalTrafficPolicyLocal || len(serving) == 0 {
		return
	}
	for _, caller := range s.callers {
		if i := slices.IndexFunc(caller.pods, func(p *corev1.Pod) bool { return p.Spec.NodeName != "" && !finished(p) && !serving[p.Spec.NodeName] }); i >= 0 {
			c.blameApp(a, fault{what: "its Service drops traffic from nodes that have none of its pods", weight: ifElse(caller.cutOff(), certain, likely),
				detail: fmt.Sprintf("internalTrafficPolicy is Local, and %s runs on %s", caller.service, caller.pods[i].Spec.NodeName)}, caller)
		}
	}
}

func anyReady(e *endpoints) bool {
	for _, subset := range e.Subsets {
		if len(subset.Addresses) > 0 {
			return true
		}
	}
	return false
}

// checkHostAliases finds a Service's name that the pod's hosts file sends somewhere else.
func (c *cluster) checkHostAliases(a *app) {
	for _, alias := range a.Template.Spec.HostAliases {
		for _, to := range a.addresses {
			if to.front != nil && slices.Contains(alias.Hostnames, to.host) && alias.IP != to.front.Spec.ClusterIP && len(a.pods) > 0 {
				c.blameApp(a, fault{what: "a host alias hides the Service that it calls", detail: fmt.Sprintf("%s, which hostAliases sends to %s", to, alias.IP),
					weight: ifElse(a.cutOff() || a.short(), certain, possible), inTemplate: true})
			}
		}
	}
}

// repository is the app's first image, without its tag or digest.
func repository(a *app) string {
	if len(a.Template.Spec.Containers) == 0 {
		return ""
	}
	image, _, _ := strings.Cut(path.Base(a.Template.Spec.Containers[0].Image), "@")
	image, _, _ = strings.Cut(image, ":")
	return image
}
