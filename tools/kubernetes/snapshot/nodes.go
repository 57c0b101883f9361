package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var pressures = map[corev1.NodeConditionType]string{
	corev1.NodeMemoryPressure: "the node is short of memory", corev1.NodeDiskPressure: "the node is short of disk",
	corev1.NodePIDPressure: "the node is short of process ids", corev1.NodeNetworkUnavailable: "its pod network is broken",
	// These come from the node problem detector.
	"KernelDeadlock": "its kernel is deadlocked", "ReadonlyFilesystem": "its file system is read-only",
	"ContainerRuntimeUnhealthy": "its container runtime is down", "KubeletUnhealthy": "its kubelet is unhealthy",
}

// sickness returns what the node's conditions say is wrong with it.
func (c *cluster) sickness(n *corev1.Node) (f fault) {
	for _, cond := range n.Status.Conditions {
		what := ""
		switch {
		case cond.Type == corev1.NodeReady && cond.Status == corev1.ConditionUnknown:
			what = "the node or its kubelet is down"
		case cond.Type == corev1.NodeReady && cond.Status == corev1.ConditionFalse:
			what = interpret(cond.Message, nodeFaults, "the node is not ready")
		case cond.Status == corev1.ConditionTrue && f.what == "":
			what = pressures[cond.Type]
		}
		if what != "" {
			f = fault{what: what, detail: fmt.Sprintf("%s is %s: %s", cond.Type, cond.Status, cmp.Or(cond.Message, cond.Reason)), since: cond.LastTransitionTime.Time}
		}
	}
	return f
}

// A tenancy is the apps that have pods on one node.
type tenancy struct{ all, failing []*app }

func (c *cluster) tenancies() map[string]*tenancy {
	nodes := map[string]*tenancy{}
	firsthand, hurt := map[*corev1.Pod]bool{}, map[*corev1.Pod]bool{}
	for _, f := range c.faults {
		for _, p := range f.pods {
			firsthand[p], hurt[p] = !f.secondhand, f.weight >= symptom
		}
	}
	for _, a := range c.apps {
		for _, p := range a.pods {
			if p.Spec.NodeName == "" || firsthand[p] || finished(p) && !hurt[p] {
				continue
			}
			t := cmp.Or(nodes[p.Spec.NodeName], new(tenancy))
			nodes[p.Spec.NodeName] = t
			if !slices.Contains(t.all, a) {
				t.all = append(t.all, a)
			}
			if hurt[p] && !slices.Contains(t.failing, a) {
				t.failing = append(t.failing, a)
			}
		}
	}
	return nodes
}

func (c *cluster) checkNodes() {
	nodes := c.tenancies()
	for _, n := range c.nodes {
		t := cmp.Or(nodes[n.Name], new(tenancy))
		if f := c.sickness(n); f.what != "" {
			// An empty node that is joining or being retired is no incident.
			idle := n.Spec.Unschedulable || c.age(&n.ObjectMeta) < recent/4 || !c.isRecent(f.since)
			f.weight = ifElse(len(t.all) > 0, shared, ifElse(idle, faint, likely))
			c.blameNode(n.Name, f, t.all...)
		} else if message := c.warning("Node", &n.ObjectMeta, "", "SystemOOM", "Rebooted", "EvictionThresholdMet"); message != "" && len(t.failing) > 0 {
			c.blameNode(n.Name, fault{what: "the node reported trouble", detail: message, weight: symptom})
		}
	}
	c.checkRuntimes(nodes)
	var all, failing int
	for _, t := range nodes {
		all, failing = all+len(t.all), failing+len(t.failing)
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		// Nearly everything here fails, and nearly nothing elsewhere.
		t := nodes[name]
		if elsewhere := all - len(t.all); len(t.failing) >= 3 && 4*len(t.failing) >= 3*len(t.all) && elsewhere >= 2 && 10*(failing-len(t.failing)) <= elsewhere {
			c.blameNode(name, fault{what: "pods fail on this node alone", weight: certain,
				detail: fmt.Sprintf("%d of its %d workloads fail: %s", len(t.failing), len(t.all), join(t.failing, func(a *app) string { return a.service }))}, t.failing...)
		}
	}
}

// checkClosedNodes blames a cordon or a taint that keeps several workloads from running. One alone is as likely to be asking for the wrong node.
func (c *cluster) checkClosedNodes() {
	for _, n := range c.nodes {
		var waiting []*app
		var first *fault
		for _, f := range c.faults {
			if (f.what == cordoned && n.Spec.Unschedulable || f.what == untolerated && len(n.Spec.Taints) > 0) && !controlNode(n) && selects(&f.pods[0].Spec, n) {
				waiting, first = append(waiting, f.app), cmp.Or(first, f)
			}
		}
		if len(waiting) >= 3 && c.sickness(n).what == "" {
			c.blameNode(n.Name, fault{what: ifElse(n.Spec.Unschedulable, "the node is cordoned", "the node's taint keeps pods off it"), weight: shared, since: first.since,
				detail: fmt.Sprintf("%d workloads have nowhere else to run; %s", len(waiting), first.detail)}, waiting...)
		}
	}
}

// checkRuntimes finds a dead container runtime in the minutes before its node's conditions show it.
func (c *cluster) checkRuntimes(nodes map[string]*tenancy) {
	runtimeDown := nodeFaults[0]
	for _, e := range c.events {
		if c.At.Sub(lastSeen(e)) > 2*time.Minute {
			return // the rest are older still
		} else if e.Type != corev1.EventTypeWarning || !has(e.Message, runtimeDown.phrases...) {
			continue
		}
		name := e.InvolvedObject.Name
		if p := find(c.pods, e.Namespace, name); p != nil {
			name = p.Spec.NodeName
		}
		n, t := find(c.nodes, "", name), nodes[name]
		if t == nil || n != nil && slices.ContainsFunc(n.Status.Conditions, func(cond corev1.NodeCondition) bool {
			return cond.Type == corev1.NodeReady && cond.LastTransitionTime.After(lastSeen(e))
		}) {
			continue
		}
		stuck := slices.DeleteFunc(slices.Clone(t.all), func(a *app) bool { return !a.short() })
		c.blameNode(name, fault{what: runtimeDown.what, detail: tail(e.Message), weight: ifElse(len(stuck) > 0, certain, likely), since: lastSeen(e)}, stuck...)
	}
}

func controlNode(n *corev1.Node) bool {
	for key, value := range n.Labels {
		role, isRole := strings.CutPrefix(key, "node-role.kubernetes.io/")
		if key == "kubernetes.io/role" {
			role, isRole = value, true
		}
		if isRole && (role == "control-plane" || role == "master") {
			return true
		}
	}
	return false
}

// blameControlPlane blames the node that runs a component. A managed control plane shows none, so the component is named itself.
func (c *cluster) blameControlPlane(component string, f fault, explains *app) {
	control := slices.DeleteFunc(slices.Clone(c.nodes), func(n *corev1.Node) bool { return !controlNode(n) })
	if len(control) == 1 {
		c.blameNode(control[0].Name, f, explains)
		return
	}
	c.blame(component, Ref{"Lease", "kube-system", component}, f, explains)
}
