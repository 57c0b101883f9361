package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"deputy/internal/incident"
)

const (
	untolerated = "it does not tolerate the nodes' taints"
	cordoned    = "the nodes that it can use are cordoned"
)

// obstacles are in the reverse of the order in which the scheduler filters: the
// nodes that got furthest are the ones that the pod was meant for.
var obstacles = []meaning{
	{"its pod anti-affinity leaves no node", []string{"anti-affinity"}},
	{"its pod affinity matches no node", []string{"pod affinity"}},
	{"its topology spread constraints leave no node", []string{"topology spread"}},
	{"its volume cannot be used on any node that fits", []string{"volume node affinity", "persistentvolume's node affinity", "volume zone", "volume count", "persistent volumes to bind", "free storage", "readwriteoncepod", "available disk"}},
	{"no node has the CPU that it requests", []string{"insufficient cpu"}},
	{"no node has the memory that it requests", []string{"insufficient memory"}},
	{"no node has room for another pod", []string{"too many pods"}},
	{"no node has a resource that it requests", []string{"insufficient "}},
	{"its host port is taken on every node", []string{"free ports"}},
}

// unscheduled explains a pod that has no node.
func (c *cluster) unscheduled(a *app, p *corev1.Pod) fault {
	scheduled := condition(p, corev1.PodScheduled)
	message := cmp.Or(scheduled.Message, c.warning("Pod", &p.ObjectMeta, "", "FailedScheduling"))
	message, _, _ = strings.Cut(message, " preemption:")
	f := fault{detail: message, weight: certain, inTemplate: true}
	waited := p.Name + " has waited " + incident.Span(c.age(&p.ObjectMeta))
	switch scheduler := cmp.Or(p.Spec.SchedulerName, corev1.DefaultSchedulerName); {
	case len(p.Spec.SchedulingGates) > 0:
		f.what, f.detail, f.weight = "a scheduling gate holds it back", p.Spec.SchedulingGates[0].Name, ifElse(a.rolls, likely, faint)
		return f
	case message != "" || scheduled.Status == corev1.ConditionFalse:
	case c.age(&p.ObjectMeta) < prompt:
		return fault{}
	case scheduler != corev1.DefaultSchedulerName:
		f.what, f.detail = "the scheduler that it names is not acting", waited+" for "+scheduler
		return f
	default:
		c.blameControlPlane("kube-scheduler", fault{what: "the scheduler is not acting", detail: waited + ", and kube-scheduler has not looked at it", weight: certain, since: p.CreationTimestamp.Time}, a)
		return fault{what: "its pod is not being scheduled", detail: waited, weight: symptom, secondhand: true}
	}
	if claim := c.claimFault(a, p, message); claim.what != "" {
		return claim
	}
	var meant []*corev1.Node
	for _, n := range c.nodes {
		if selects(&p.Spec, n) {
			meant = append(meant, n)
		}
	}
	if f.what = interpret(message, obstacles, ""); f.what == "" {
		f.what, f.detail = c.placement(p, meant, message)
	} else if has(f.what, "requests") {
		f.detail = "it requests " + requests(p) + "; " + message
	}
	// Had a sick node been well, it could have taken the pod.
	for _, n := range meant {
		if sickness := c.sickness(n); sickness.what != "" && holds(n, p) && !has(f.what, "affinity leaves", "pod affinity") {
			sickness.weight = shared
			c.blameNode(n.Name, sickness, a)
			f.inTemplate = false
		}
	}
	return f
}

// placement tells apart the reasons that turn on a node's labels and taints.
func (c *cluster) placement(p *corev1.Pod, meant []*corev1.Node, message string) (what, detail string) {
	byLabel := ifElse(len(p.Spec.NodeSelector) > 0, "its node selector matches no node", "its node affinity matches no node")
	if len(c.nodes) == 0 {
		return interpret(message, []meaning{{byLabel, []string{"affinity/selector"}}, {untolerated, []string{"taint"}},
			{cordoned, []string{"unschedulable"}}}, "it cannot be scheduled"), message
	}
	if len(meant) == 0 {
		return byLabel, "it asks for " + wantedLabels(&p.Spec) + "; " + message
	}
	// Control nodes are closed to ordinary pods on purpose.
	if workers := slices.DeleteFunc(slices.Clone(meant), controlNode); len(workers) > 0 {
		meant = workers
	} else if len(meant) < len(c.nodes) {
		return strings.Replace(byLabel, "no node", "only a control node", 1), "it asks for " + wantedLabels(&p.Spec) + "; " + message
	}
	for _, n := range meant {
		for _, taint := range n.Spec.Taints {
			if !n.Spec.Unschedulable && taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(&p.Spec, taint) {
				return untolerated, n.Name + " has " + taint.ToString() + "; " + message
			}
		}
	}
	if slices.ContainsFunc(meant, func(n *corev1.Node) bool { return !n.Spec.Unschedulable }) {
		return "it cannot be scheduled", message
	}
	return cordoned, join(meant, (*corev1.Node).GetName) + "; " + message
}

func tolerates(spec *corev1.PodSpec, taint corev1.Taint) bool {
	return slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
	})
}

func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// selects reports whether the pod's node selector and required affinity allow the node.
func selects(spec *corev1.PodSpec, n *corev1.Node) bool {
	terms := requiredTerms(spec)
	return matches(spec.NodeSelector, n.Labels) && (terms == nil || slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return meets(term.MatchExpressions, n.Labels) && meets(term.MatchFields, labels.Set{"metadata.name": n.Name})
	}))
}

var operators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn, corev1.NodeSelectorOpExists: selection.Exists,
	corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist, corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
}

func meets(rules []corev1.NodeSelectorRequirement, set labels.Set) bool {
	return !slices.ContainsFunc(rules, func(rule corev1.NodeSelectorRequirement) bool {
		requirement, err := labels.NewRequirement(rule.Key, operators[rule.Operator], rule.Values)
		return err != nil || !requirement.Matches(set)
	})
}

func matches(selector, set map[string]string) bool {
	return labels.ValidatedSetSelector(selector).Matches(labels.Set(set))
}

func wantedLabels(spec *corev1.PodSpec) string {
	wanted := []string{labels.Set(spec.NodeSelector).String()}
	for _, term := range requiredTerms(spec) {
		wanted = append(wanted, join(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) string {
			return fmt.Sprint(r.Key, " ", r.Operator, " ", r.Values)
		}))
	}
	return strings.TrimSpace(strings.Join(wanted, " "))
}

func requested(p *corev1.Pod) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, spec := range p.Spec.Containers {
		for name, amount := range spec.Resources.Requests {
			sum := total[name]
			sum.Add(amount)
			total[name] = sum
		}
	}
	return total
}

func requests(p *corev1.Pod) string {
	set := labels.Set{}
	for name, amount := range requested(p) {
		set[string(name)] = amount.String()
	}
	return set.String()
}

// holds reports whether the node, when empty, is large enough for the pod.
func holds(n *corev1.Node, p *corev1.Pod) bool {
	for name, amount := range requested(p) {
		if len(n.Status.Allocatable) > 0 && amount.Cmp(n.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

// join lists the first few items.
func join[T any](items []T, text func(T) string) string {
	var words []string
	for _, item := range items[:min(len(items), 5)] {
		words = append(words, text(item))
	}
	if len(items) > 5 {
		words = append(words, fmt.Sprintf("and %d more", len(items)-5))
	}
	return strings.Join(words, ", ")
}
