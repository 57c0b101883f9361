package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"deputy/internal/incident"
)

// obstacle says why an action would have no effect or be undone, and what to do instead. It is "" if there is none.
func (d *Driver) obstacle(ctx context.Context, g grant) string {
	kind, w := g.Offer.Kind, g.Workload
	switch {
	case w.Meta.DeletionTimestamp != nil:
		return fmt.Sprintf("The %s is being deleted.", w.Ref)
	case kind == incident.Scale && w.Kind == "DaemonSet":
		return fmt.Sprintf("The %s runs a pod on each node, so it has no count to scale.", w.Ref)
	case kind != incident.Scale && w.Paused:
		return fmt.Sprintf("The %s is paused, so a %s would roll nothing out. Resume it: kubectl rollout resume deployment/%s -n %s", w.Ref, kind, w.Name, w.Namespace)
	case kind != incident.Scale && w.OnDelete:
		return fmt.Sprintf("The %s updates OnDelete, so a %s would replace no pod. Delete its pods by hand.", w.Ref, kind)
	case kind == incident.Restart:
		return "" // its annotation is in nobody's source, so nobody puts it back
	}
	change := "Revert the commit"
	if kind == incident.Scale {
		change = "Change its replicas"
	}
	if owner := metav1.GetControllerOfNoCopy(w.Meta); owner != nil {
		return fmt.Sprintf("The %s %s controls the %s and would undo a %s. Change that %s instead.", owner.Kind, owner.Name, w.Ref, kind, owner.Kind)
	} else if keeper := gitOps(w.Meta); keeper != "" && !g.ignoreGitOps {
		return fmt.Sprintf("%s would undo a %s of the %s. %s in Git%s.", keeper, kind, w.Ref, change, d.workflow(g))
	} else if kind != incident.Scale || w.Want == 0 { // an autoscaler leaves zero alone
		return ""
	}
	snap, err := d.source.Load(ctx, w.Namespace, "", "HorizontalPodAutoscaler")
	if err != nil {
		return fmt.Sprintf("Deputy cannot tell whether an autoscaler would undo a scale of the %s. %v", w.Ref, err)
	} else if hpa := snap.Autoscaler(w.Ref); hpa != nil {
		return fmt.Sprintf("The autoscaler %s would undo a scale of the %s. Change its minReplicas or maxReplicas (now %d) instead.", hpa.Name, w.Ref, hpa.Spec.MaxReplicas)
	}
	return ""
}

// gitOps names what keeps an object as Git has it, or returns "".
func gitOps(meta *metav1.ObjectMeta) string {
	tracked, _, _ := strings.Cut(meta.Annotations["argocd.argoproj.io/tracking-id"], ":")
	// Helm sets the instance label too, so it counts only if Argo CD has written to the object.
	written := slices.ContainsFunc(meta.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(f.Manager, "argocd") })
	if app := cmp.Or(tracked, meta.Labels["argocd.argoproj.io/instance"]); app != "" || written {
		return strings.TrimSpace("The Argo CD application " + cmp.Or(app, meta.Labels["app.kubernetes.io/instance"]))
	}
	const reconcile = "kustomize.toolkit.fluxcd.io/reconcile"
	if name := meta.Labels["kustomize.toolkit.fluxcd.io/name"]; name != "" && cmp.Or(meta.Annotations[reconcile], meta.Labels[reconcile]) != "disabled" {
		return "The Flux Kustomization " + name
	} else if name := meta.Labels["helm.toolkit.fluxcd.io/name"]; name != "" {
		return "The Flux HelmRelease " + name
	}
	return ""
}

// workflow points to the service's action of the same kind that goes through its pipeline, if it has one.
func (d *Driver) workflow(g grant) string {
	for _, driver := range []string{"github", "http"} {
		for offer := range d.configs.For(driver) {
			if offer.Service == g.Service && offer.Kind == g.Offer.Kind {
				return ", or propose " + offer.Service + " " + offer.Name
			}
		}
	}
	return ""
}
