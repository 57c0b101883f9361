package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const defaultContainer = "kubectl.kubernetes.io/default-container"

// Slim drops what no rule reads, which is most of a healthy pod. Calling it as each object arrives keeps a large listing small.
func Slim(object runtime.Object) {
	if n, ok := object.(*corev1.Node); ok {
		n.ManagedFields, n.Status.Images = nil, nil
	}
	p, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	restarted := func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 || !s.Ready }
	if p.ManagedFields = nil; !ready(p) || metav1.GetControllerOfNoCopy(p) == nil ||
		slices.ContainsFunc(p.Status.ContainerStatuses, restarted) || slices.ContainsFunc(p.Status.InitContainerStatuses, restarted) {
		return
	}
	main := p.Annotations[defaultContainer]
	if p.Annotations = nil; main != "" {
		p.Annotations = map[string]string{defaultContainer: main}
	}
	p.Spec.Volumes, p.Spec.Tolerations, p.Spec.Affinity, p.Status.InitContainerStatuses = nil, nil, nil, nil
	for _, containers := range [][]corev1.Container{p.Spec.Containers, p.Spec.InitContainers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Image: c.Image, Ports: c.Ports}
			// The pod stands in for its owner's template if that was not listed.
			if c.Name == main || main == "" && i == 0 {
				containers[i].Env, containers[i].Args = slices.Clone(c.Env), c.Args
			}
		}
	}
}
