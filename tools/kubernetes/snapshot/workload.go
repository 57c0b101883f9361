package snapshot

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// WorkloadKinds are the kinds that roll out.
var WorkloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

// NameLabels are where a workload states its service's name, when its own has a prefix or suffix.
var NameLabels = []string{"app.kubernetes.io/name", "app"}

// A Ref names an object.
type Ref struct{ Kind, Namespace, Name string }

// String is the object as cards show it: deployment shop/checkout.
func (r Ref) String() string {
	return strings.ToLower(r.Kind) + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
}

// ParseRef reads a workload's name, with or without the kind and namespace that String gives it.
func ParseRef(text string) (r Ref) {
	for _, kind := range WorkloadKinds {
		for _, between := range []string{" ", "/"} {
			if prefix := kind + between; r.Kind == "" && len(text) > len(prefix) && strings.EqualFold(text[:len(prefix)], prefix) {
				r.Kind, text = kind, text[len(prefix):]
			}
		}
	}
	if namespace, name, ok := strings.Cut(text, "/"); ok {
		r.Namespace, text = namespace, name
	}
	r.Name = text
	return r
}

// A Workload is what Deployments, StatefulSets and DaemonSets have in common.
type Workload struct {
	Ref
	Meta     *metav1.ObjectMeta
	Selector *metav1.LabelSelector
	Template *corev1.PodTemplateSpec
	// Want is the count asked for. The rest count pods, as the controller last saw them.
	Want, Have, Updated, Available int32
	// Held counts the pods that a partition keeps at the old revision.
	Held int32
	// Behind means that the controller has not yet seen the latest spec.
	Behind bool
	Paused bool
	// OnDelete means that pods are replaced only by hand.
	OnDelete bool
	// Stalled and Refused are the controller's words on a rollout past its deadline, and on pods that it may not create.
	Stalled, Refused string
}

// WorkloadOf returns nil for an object of another kind.
func WorkloadOf(object runtime.Object) *Workload {
	var w Workload
	var observed int64
	switch o := object.(type) {
	case *appsv1.Deployment:
		w = Workload{Meta: &o.ObjectMeta, Selector: o.Spec.Selector, Template: &o.Spec.Template, Paused: o.Spec.Paused,
			Want: or(o.Spec.Replicas, 1), Have: o.Status.Replicas, Updated: o.Status.UpdatedReplicas, Available: o.Status.AvailableReplicas}
		w.Kind, observed = "Deployment", o.Status.ObservedGeneration
		for _, c := range o.Status.Conditions {
			if c.Reason == "ProgressDeadlineExceeded" {
				w.Stalled = c.Reason + ": " + c.Message
			} else if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				w.Refused = c.Message
			}
		}
	case *appsv1.StatefulSet:
		w = Workload{Meta: &o.ObjectMeta, Selector: o.Spec.Selector, Template: &o.Spec.Template, OnDelete: o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
			Want: or(o.Spec.Replicas, 1), Have: o.Status.Replicas, Updated: o.Status.UpdatedReplicas, Available: o.Status.ReadyReplicas}
		w.Kind, observed = "StatefulSet", o.Status.ObservedGeneration
		if rolling := o.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
			w.Held = or(rolling.Partition, 0)
		}
	case *appsv1.DaemonSet:
		w = Workload{Meta: &o.ObjectMeta, Selector: o.Spec.Selector, Template: &o.Spec.Template, OnDelete: o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType,
			Want: o.Status.DesiredNumberScheduled, Have: o.Status.CurrentNumberScheduled, Updated: o.Status.UpdatedNumberScheduled, Available: o.Status.NumberAvailable}
		w.Kind, observed = "DaemonSet", o.Status.ObservedGeneration
	default:
		return nil
	}
	w.Namespace, w.Name, w.Behind = w.Meta.Namespace, w.Meta.Name, observed < w.Meta.Generation
	return &w
}

// Rollout says whether every wanted pod is of the latest revision and available, and how it stands.
func (w *Workload) Rollout() (done bool, detail string) {
	switch {
	case w.Behind:
		return false, "its controller has not yet seen the change"
	case w.Updated < w.Want-w.Held && !w.OnDelete:
		return false, fmt.Sprintf("%d of %d pods are updated", w.Updated, w.Want)
	case w.Have > w.Want:
		return false, fmt.Sprintf("%d old pods remain, and %d of %d are available", w.Have-w.Want, w.Available, w.Have)
	}
	return w.Available >= w.Want, fmt.Sprintf("%d of %d pods are available", w.Available, w.Want)
}

func or[T any](value *T, absent T) T {
	if value == nil {
		return absent
	}
	return *value
}
