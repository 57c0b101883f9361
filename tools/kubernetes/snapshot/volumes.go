package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// claimFault explains a pod that the scheduler holds back for a claim.
func (c *cluster) claimFault(a *app, p *corev1.Pod, message string) fault {
	if !has(message, "persistentvolumeclaim", "persistent volumes to bind", "volumebinding") || has(message, "readwriteoncepod") {
		return fault{}
	}
	for _, v := range p.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		name := v.PersistentVolumeClaim.ClaimName
		switch claim := find(c.claims, p.Namespace, name); {
		case claim == nil && has(message, `"`+name+`" not found`):
			if i := slices.IndexFunc(c.claims, func(other *corev1.PersistentVolumeClaim) bool {
				return other.Namespace == p.Namespace && similar(other.Name, name) && !c.mounted(other)
			}); i >= 0 {
				message += "; there is one named " + c.claims[i].Name
			} else if quota := c.storageQuota(p.Namespace); quota.what != "" {
				quota.detail, quota.since = "the claim "+name+" of "+a.service+" does not exist, and "+quota.detail, p.CreationTimestamp.Time
				c.blameNamespace(p.Namespace, quota, a)
			}
			return fault{what: "its volume claim does not exist", detail: message, weight: strong, inTemplate: true}
		case claim != nil && claim.Status.Phase != corev1.ClaimBound:
			what, detail := c.unbound(claim)
			return fault{what: what, detail: "claim " + name + ": " + detail, weight: certain}
		}
	}
	return fault{what: "its volume claim cannot be used", detail: message, weight: certain}
}

// mounted reports whether a workload's template names the claim, or a StatefulSet made it.
func (c *cluster) mounted(claim *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(c.apps, func(a *app) bool {
		return a.Namespace == claim.Namespace && (a.Kind == "StatefulSet" && strings.Contains(claim.Name, "-"+a.Name+"-") ||
			slices.ContainsFunc(a.Template.Spec.Volumes, func(v corev1.Volume) bool {
				return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
			}))
	})
}

// storageQuota returns a quota that would have refused a claim. The API server keeps no trace of
// such a refusal, so a quota counts if it is full, or has no more room than the smallest usual claim.
func (c *cluster) storageQuota(namespace string) fault {
	f := fault{what: "its storage quota leaves no room for a claim", weight: certain}
	if f.detail = c.fullQuota(namespace, "persistentvolumeclaims", "count/persistentvolumeclaims"); f.detail != "" {
		return f
	}
	for _, q := range c.quotas {
		hard, limited := q.Status.Hard[corev1.ResourceRequestsStorage]
		used := q.Status.Used[corev1.ResourceRequestsStorage]
		if room := hard.Value() - used.Value(); limited && q.Namespace == namespace && (room <= 5<<30 || room < used.Value()/4) {
			f.detail = fmt.Sprintf("the quota %s allows requests.storage=%s, with %s in use", q.Name, &hard, &used)
			return f
		}
	}
	return fault{}
}

// unbound compares a claim with the volumes, as the binder does, and reports the nearest miss.
func (c *cluster) unbound(claim *corev1.PersistentVolumeClaim) (what, detail string) {
	if claim.Status.Phase == corev1.ClaimLost {
		return "its volume is lost", "the volume " + claim.Spec.VolumeName + " no longer exists"
	}
	className := or(claim.Spec.StorageClassName, "")
	said := c.warning("PersistentVolumeClaim", &claim.ObjectMeta, "", "ProvisioningFailed", "FailedBinding", "VolumeMismatch", "ExternalProvisioning")
	var nearest []meaning
	for _, v := range c.volumes {
		if v.Name == claim.Spec.VolumeName || claim.Spec.VolumeName == "" && v.Spec.StorageClassName == className {
			if misses := mismatches(claim, v); len(misses) > 0 && (nearest == nil || len(misses) < len(nearest)) {
				nearest = misses
			}
		}
	}
	class := find(c.classes, "", className)
	switch {
	case provisions(class) && claim.Spec.VolumeName == "" && claim.Spec.Selector == nil:
		return "its volume is not being provisioned", cmp.Or(said, "the provisioner "+class.Provisioner+" has not acted")
	case nearest != nil:
		return nearest[0].what, nearest[0].phrases[0]
	case className != "" && class == nil && (c.listed["StorageClass"] || has(said, "not found")):
		return "its volume claim names a storage class that does not exist", "there is no StorageClass " + className
	}
	return "no volume fits its claim", cmp.Or(said, fmt.Sprintf("no volume of the class %q is free", className))
}

func provisions(class *storagev1.StorageClass) bool {
	return class != nil && class.Provisioner != "kubernetes.io/no-provisioner"
}

// mismatches lists why a volume does not fit a claim, each with its detail as the one phrase.
func mismatches(claim *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) (misses []meaning) {
	miss := func(what, format string, a ...any) {
		misses = append(misses, meaning{what, []string{fmt.Sprintf(format, a...)}})
	}
	if selector, err := metav1.LabelSelectorAsSelector(claim.Spec.Selector); claim.Spec.Selector != nil && err == nil && !selector.Matches(labels.Set(v.Labels)) {
		miss("its volume claim's selector matches no volume", "it selects %s, and %s has %s", selector, v.Name, cmp.Or(labels.Set(v.Labels).String(), "no labels"))
	}
	if want, have := claim.Spec.Resources.Requests.Storage(), v.Spec.Capacity.Storage(); want.Cmp(*have) > 0 {
		miss("its volume claim asks for more than any volume holds", "it asks for %s, and %s holds %s", want, v.Name, have)
	}
	if slices.ContainsFunc(claim.Spec.AccessModes, func(m corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(v.Spec.AccessModes, m) }) {
		miss("its volume claim's access mode fits no volume", "it asks for %v, and %s offers %v", claim.Spec.AccessModes, v.Name, v.Spec.AccessModes)
	}
	if want, have := or(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem), or(v.Spec.VolumeMode, corev1.PersistentVolumeFilesystem); want != have {
		miss("its volume claim's volume mode fits no volume", "it asks for %s, and %s is %s", want, v.Name, have)
	}
	if holder := v.Spec.ClaimRef; holder != nil && (holder.Name != claim.Name || holder.Namespace != claim.Namespace || v.Status.Phase == corev1.VolumeReleased) {
		miss("the volume that it needs is bound to another claim", "%s is %s, for %s/%s", v.Name, v.Status.Phase, holder.Namespace, holder.Name)
	}
	return misses
}

var mountFaults = []meaning{
	{"its volume is still attached to another node", []string{"multi-attach"}},
	{"a Secret or key that it needs is missing", []string{`secret "`, "secret key"}},
	{"a ConfigMap or key that it needs is missing", []string{`configmap "`, "config key"}},
	{"its volume's mount is denied", []string{"permission denied", "access denied"}},
}

func (c *cluster) mountFault(p *corev1.Pod) fault {
	message := cmp.Or(c.warning("Pod", &p.ObjectMeta, "", "FailedAttachVolume"), c.warning("Pod", &p.ObjectMeta, "MountVolume", "FailedMount"),
		c.warning("Pod", &p.ObjectMeta, "", "FailedMount", "FailedMapVolume"))
	if message == "" {
		return fault{}
	}
	// A busy kubelet says this once, and then mounts the volume.
	passing := has(message, "failed to sync") && c.age(&p.ObjectMeta) < 3*prompt
	return fault{what: interpret(message, mountFaults, "a volume cannot be mounted"), detail: message, weight: ifElse(passing, faint, certain), inTemplate: true}
}
