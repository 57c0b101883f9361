package snapshot

import (
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// A Kind is a sort of object that the rules read.
type Kind struct {
	Name, Version, Resource string
	Clusterwide             bool
}

// Kinds is everything that is ever read. Secrets and ConfigMaps are not among it.
var Kinds = []Kind{
	{"Pod", "v1", "pods", false},
	{"Deployment", "apps/v1", "deployments", false},
	{"StatefulSet", "apps/v1", "statefulsets", false},
	{"DaemonSet", "apps/v1", "daemonsets", false},
	{"ReplicaSet", "apps/v1", "replicasets", false},
	{"ControllerRevision", "apps/v1", "controllerrevisions", false},
	{"Job", "batch/v1", "jobs", false},
	{"Service", "v1", "services", false},
	{"Endpoints", "v1", "endpoints", false},
	{"Event", "v1", "events", false},
	{"PersistentVolumeClaim", "v1", "persistentvolumeclaims", false},
	{"ResourceQuota", "v1", "resourcequotas", false},
	{"ServiceAccount", "v1", "serviceaccounts", false},
	{"NetworkPolicy", "networking.k8s.io/v1", "networkpolicies", false},
	{"Ingress", "networking.k8s.io/v1", "ingresses", false},
	{"HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers", false},
	{"Node", "v1", "nodes", true},
	{"PersistentVolume", "v1", "persistentvolumes", true},
	{"StorageClass", "storage.k8s.io/v1", "storageclasses", true},
}

// KindNamed returns the kind, or the zero Kind.
func KindNamed(name string) Kind {
	for _, k := range Kinds {
		if k.Name == name {
			return k
		}
	}
	return Kind{}
}

// Scheme knows the types of Kinds. The scheme that client-go ships would register every API group at start-up.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme,
		networkingv1.AddToScheme, storagev1.AddToScheme, autoscalingv2.AddToScheme)
	utilruntime.Must(groups.AddToScheme(scheme))
	return scheme
})
