package snapshot

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// checkPolicies finds calls that NetworkPolicies forbid. Not every network plugin
// enforces them, so a policy is a strong cause only when a log bears it out.
func (c *cluster) checkPolicies(a *app) {
	if len(c.policies) == 0 || len(a.pods) == 0 {
		return
	}
	block := func(at *app, by *networkingv1.NetworkPolicy, what, detail string, weight float64, hurt ...*app) {
		if slices.ContainsFunc(hurt, (*app).cutOff) {
			weight = certain
		}
		f := fault{what: "a NetworkPolicy blocks " + what, detail: by.Name + " " + detail, weight: weight, since: by.CreationTimestamp.Time}
		if len(by.Spec.PodSelector.MatchLabels)+len(by.Spec.PodSelector.MatchExpressions) == 0 && c.isRecent(f.since) {
			c.blameNamespace(at.Namespace, f, append(hurt, at)...)
		} else {
			c.blameApp(at, f, hurt...)
		}
	}
	for _, callee := range a.callees {
		if by := c.forbids(networkingv1.PolicyTypeIngress, callee, a, ports(&callee.Template.Spec)); by != nil {
			block(callee, by, "its callers", "does not let "+a.service+" in", likely, a)
		} else if by := c.forbids(networkingv1.PolicyTypeEgress, a, callee, ports(&callee.Template.Spec)); by != nil {
			block(a, by, "its calls", "does not let it reach "+callee.service, likely, a)
		}
	}
	if by := c.forbids(networkingv1.PolicyTypeEgress, a, nil, []corev1.ContainerPort{{ContainerPort: 53, Protocol: corev1.ProtocolUDP}}); by != nil && (len(a.callees) > 0 || a.cutOff()) {
		block(a, by, "its DNS lookups", "allows nothing out on port 53/UDP", likely, a)
	}
	if by := c.forbids(networkingv1.PolicyTypeIngress, a, nil, ports(&a.Template.Spec)); by != nil && len(a.fronts) > 0 {
		block(a, by, "its callers", fmt.Sprintf("lets nothing in to the pods behind the Service %s", a.fronts[0].Name),
			ifElse(c.isRecent(by.CreationTimestamp.Time), likely, faint), c.complainersOf(a.fronts[0].Name)...)
	}
}

// forbids returns a policy that isolates the app in one direction, unless any lets the peer through on one of the ports. A nil peer is anyone.
func (c *cluster) forbids(direction networkingv1.PolicyType, a, peer *app, ports []corev1.ContainerPort) (by *networkingv1.NetworkPolicy) {
	for _, policy := range c.policies {
		spec := &policy.Spec
		implied := len(spec.PolicyTypes) == 0 && (direction == networkingv1.PolicyTypeIngress || len(spec.Egress) > 0)
		if policy.Namespace != a.Namespace || !implied && !slices.Contains(spec.PolicyTypes, direction) || !picks(&spec.PodSelector, a) {
			continue
		}
		by = policy
		allows := func(peers []networkingv1.NetworkPolicyPeer, allowed []networkingv1.NetworkPolicyPort) bool {
			return admits(peers, a.Namespace, peer) && opens(allowed, ports)
		}
		if direction == networkingv1.PolicyTypeIngress && slices.ContainsFunc(spec.Ingress, func(r networkingv1.NetworkPolicyIngressRule) bool { return allows(r.From, r.Ports) }) ||
			direction == networkingv1.PolicyTypeEgress && slices.ContainsFunc(spec.Egress, func(r networkingv1.NetworkPolicyEgressRule) bool { return allows(r.To, r.Ports) }) {
			return nil
		}
	}
	return by
}

func picks(selector *metav1.LabelSelector, a *app) bool {
	s, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && slices.ContainsFunc(a.labelSets(), func(set map[string]string) bool { return s.Matches(labels.Set(set)) })
}

// admits gives address blocks and namespace labels, which are not read, the benefit of the doubt.
func admits(peers []networkingv1.NetworkPolicyPeer, namespace string, a *app) bool {
	return a == nil || len(peers) == 0 || slices.ContainsFunc(peers, func(p networkingv1.NetworkPolicyPeer) bool {
		inNamespace := a.Namespace == namespace
		if p.NamespaceSelector != nil {
			named, ok := p.NamespaceSelector.MatchLabels[corev1.LabelMetadataName]
			inNamespace = !ok || named == a.Namespace
		}
		return p.IPBlock != nil || inNamespace && (p.PodSelector == nil || picks(p.PodSelector, a))
	})
}

func opens(allowed []networkingv1.NetworkPolicyPort, ports []corev1.ContainerPort) bool {
	return len(allowed) == 0 || len(ports) == 0 || slices.ContainsFunc(allowed, func(open networkingv1.NetworkPolicyPort) bool {
		return slices.ContainsFunc(ports, func(p corev1.ContainerPort) bool {
			sameProtocol := or(open.Protocol, corev1.ProtocolTCP) == ifElse(p.Protocol == "", corev1.ProtocolTCP, p.Protocol)
			return sameProtocol && (open.Port == nil || open.Port.Type == intstr.String ||
				open.Port.IntVal <= p.ContainerPort && p.ContainerPort <= or(open.EndPort, open.Port.IntVal))
		})
	})
}
