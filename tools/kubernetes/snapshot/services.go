package snapshot

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A front is a Service and the apps behind it.
type front struct {
	*corev1.Service
	apps    []*app
	callers []*app
}

func (c *cluster) indexServices() {
	type label struct{ namespace, key, value string }
	carriers := map[label][]*app{}
	for _, a := range c.apps {
		for _, set := range a.labelSets() {
			for key, value := range set {
				if l := (label{a.Namespace, key, value}); len(carriers[l]) == 0 || carriers[l][len(carriers[l])-1] != a {
					carriers[l] = append(carriers[l], a)
				}
			}
		}
	}
	c.fronts = map[Ref]*front{}
	for _, service := range c.services {
		s := &front{Service: service}
		c.fronts[Ref{Namespace: s.Namespace, Name: s.Name}] = s
		var fewest []*app
		for key, value := range s.Spec.Selector {
			if apps := carriers[label{s.Namespace, key, value}]; fewest == nil || len(apps) < len(fewest) {
				fewest = append([]*app{}, apps...)
			}
		}
		for _, a := range fewest {
			if slices.ContainsFunc(a.labelSets(), func(set map[string]string) bool { return matches(s.Spec.Selector, set) }) {
				s.apps, a.fronts = append(s.apps, a), append(a.fronts, s)
			}
		}
	}
}

// labelSets returns the template's labels and the pods', to which an operator may have added a role.
func (a *app) labelSets() []map[string]string {
	sets := []map[string]string{a.Template.Labels}
	for _, p := range a.pods {
		sets = append(sets, p.Labels)
	}
	return sets
}

func (c *cluster) front(namespace, name string) *front {
	return c.fronts[Ref{Namespace: namespace, Name: name}]
}

func (c *cluster) workloadNamed(namespace, name string) *app {
	return cmp.Or(c.appAt[Ref{"Deployment", namespace, name}], c.appAt[Ref{"StatefulSet", namespace, name}], c.appAt[Ref{"DaemonSet", namespace, name}])
}

func (c *cluster) checkServices() {
	for _, service := range c.services {
		s := c.front(service.Namespace, service.Name)
		if c.misrouted(s) || len(s.Spec.Selector) == 0 || s.Spec.Type == corev1.ServiceTypeExternalName {
			continue
		}
		if len(s.apps) == 0 {
			c.checkSelector(s)
		} else if !slices.ContainsFunc(s.apps, func(a *app) bool { return c.portFault(s, a).what == "" }) {
			c.blameApp(s.apps[0], c.portFault(s, s.apps[0]))
		} else {
			c.checkDelivery(s)
		}
	}
	// A refused Service leaves no trace but a full quota and a server with nothing in front of it.
	for _, a := range c.apps {
		if a.rolls && a.Want > 0 && len(a.fronts) == 0 && len(ports(&a.Template.Spec)) > 0 && c.front(a.Namespace, a.Name) == nil && c.listed["Service"] {
			c.checkMissingService(a)
		}
	}
}

func (c *cluster) checkMissingService(a *app) {
	missed := c.missed(a)
	if missed {
		c.blameApp(a, fault{what: "its Service does not exist", detail: "others call " + a.Name + ", and no Service has that name", weight: strong})
	}
	quota := c.fullQuota(a.Namespace, "services", "count/services", "services.loadbalancers", "services.nodeports")
	if quota != "" && (missed || c.isRecent(a.Meta.CreationTimestamp.Time)) {
		c.blameNamespace(a.Namespace, fault{what: "its Service quota is used up", detail: a.service + " has no Service; " + quota,
			weight: ifElse(missed, shared, likely), since: a.Meta.CreationTimestamp.Time}, a)
	}
}

// missed reports whether another app is known to call this one.
func (c *cluster) missed(a *app) bool {
	return slices.ContainsFunc(c.apps, func(caller *app) bool { return slices.Contains(caller.callees, a) })
}

// checkSelector looks for the workload that a Service without pods was meant for.
func (c *cluster) checkSelector(s *front) {
	meant := c.workloadNamed(s.Namespace, s.Name)
	for _, a := range c.apps {
		if meant == nil && a.rolls && a.Namespace == s.Namespace && len(a.fronts) == 0 && resembles(s, a) {
			meant = a
		}
	}
	selector := labels.Set(s.Spec.Selector).String()
	if meant != nil {
		c.blameApp(meant, fault{what: "its Service's selector matches no pod", weight: certain, inTemplate: true,
			detail: fmt.Sprintf("the Service %s selects %s, and the pods have %s", s.Name, selector, labels.Set(meant.Template.Labels))}, s.callers...)
	} else if complainers := c.complainersOf(s.Name); len(complainers) > 0 && c.listed["Pod"] && len(s.callers) > 0 {
		c.blame(s.Name, Ref{"Service", s.Namespace, s.Name}, fault{what: "its Service has no pods", detail: "nothing has the labels " + selector, weight: likely}, complainers...)
	}
}

// resembles reports whether the app has the Service's port, and a label that the Service's name or selector points to.
func resembles(s *front, a *app) bool {
	if !slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return declares(&a.Template.Spec, targetOf(p)) }) {
		return false
	}
	for key, value := range a.Template.Labels {
		if wanted, ok := s.Spec.Selector[key]; value == s.Name || ok && slices.Contains(NameLabels, key) && (wanted == value || similar(wanted, value)) {
			return true
		}
	}
	return similar(s.Name, a.Name)
}

func targetOf(p corev1.ServicePort) intstr.IntOrString {
	if p.TargetPort == (intstr.IntOrString{}) {
		return intstr.FromInt32(p.Port)
	}
	return p.TargetPort
}

// portFault compares a Service's ports with an app's. Declaring a port is optional,
// so one that is not declared counts only if no port fits, or if a caller uses it and complains.
func (c *cluster) portFault(s *front, a *app) (f fault) {
	spec := &a.Template.Spec
	declared, fits, used := ports(spec), false, false
	for _, p := range s.Spec.Ports {
		target, protocol := targetOf(p), cmp.Or(p.Protocol, corev1.ProtocolTCP)
		same := slices.DeleteFunc(slices.Clone(declared), func(d corev1.ContainerPort) bool { return !isPort(d, target) })
		probed := slices.ContainsFunc(spec.Containers, func(container corev1.Container) bool {
			port, _ := probePort(cmp.Or(container.ReadinessProbe, container.LivenessProbe))
			return port == target
		})
		miss := fault{what: "its Service sends traffic to the wrong port", weight: strong, inTemplate: true,
			detail: fmt.Sprintf("the Service %s sends %d/%s to port %s, and the pods declare %s", s.Name, p.Port, protocol, &target, cmp.Or(portList(declared), "none"))}
		switch {
		case len(same) > 0 && !slices.ContainsFunc(same, func(d corev1.ContainerPort) bool { return cmp.Or(d.Protocol, corev1.ProtocolTCP) == protocol }),
			len(same) == 0 && probed && protocol != corev1.ProtocolTCP:
			miss.what, miss.weight = "its Service uses the wrong protocol", certain
		case len(same) == 0 && target.Type == intstr.String && c.unresolved(s, a, p):
			miss.weight = certain
		case len(same) > 0, target.Type == intstr.String, len(declared) == 0, probed && slices.ContainsFunc(a.pods, ready), s.Spec.ClusterIP == corev1.ClusterIPNone:
			fits = true
			continue
		}
		f = miss
		used = used || slices.ContainsFunc(s.callersOn(p.Port), (*app).cutOff)
	}
	if fits && !used {
		return fault{}
	}
	return f
}

// unresolved reports whether the endpoints lack a named port although a pod is ready.
func (c *cluster) unresolved(s *front, a *app, port corev1.ServicePort) bool {
	endpoints := find(c.endpoints, s.Namespace, s.Name)
	if endpoints == nil {
		return !declares(&a.Template.Spec, port.TargetPort)
	}
	for _, subset := range endpoints.Subsets {
		if slices.ContainsFunc(subset.Ports, func(p corev1.EndpointPort) bool { return p.Name == port.Name }) {
			return false
		}
	}
	return slices.ContainsFunc(a.pods, func(p *corev1.Pod) bool { return ready(p) && matches(s.Spec.Selector, p.Labels) })
}

func (c *cluster) checkIngresses() {
	for _, ingress := range c.ingresses {
		backends := []*networkingv1.IngressBackend{ingress.Spec.DefaultBackend}
		for _, rule := range ingress.Spec.Rules {
			for _, path := range or(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
				backends = append(backends, &path.Backend)
			}
		}
		for _, backend := range backends {
			// Some controllers take their route from an annotation, and say so in the port's name.
			if backend == nil || backend.Service == nil || backend.Service.Port.Name == "use-annotation" || !c.listed["Service"] {
				continue
			}
			to, about := backend.Service, Ref{"Ingress", ingress.Namespace, ingress.Name}
			s := c.front(ingress.Namespace, to.Name)
			if s == nil {
				c.blame(ingress.Name, about, fault{what: "its Ingress routes to a Service that does not exist", detail: about.String() + " names " + to.Name, weight: likely})
			} else if len(s.apps) > 0 && !slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
				return p.Port == to.Port.Number || p.Name == to.Port.Name && p.Name != ""
			}) {
				c.blameApp(s.apps[0], fault{what: "its Ingress routes to a port that its Service lacks", weight: strong,
					detail: fmt.Sprintf("%s names %s:%s", about, to.Name, cmp.Or(to.Port.Name, fmt.Sprint(to.Port.Number)))})
			}
		}
	}
}
