// Package snapshot explains one listing of a cluster's objects. It does no I/O,
// so a live cluster and a recording are judged by the same rules.
//
// The rules follow a pod's life: admission, scheduling, volumes, images, start,
// probes, and then the Services and policies in front of it. Each names the
// object to mend. Last, blame moves to what explains many: a node, a quota or a
// dependency. A missing object counts only if its kind was listed.
package snapshot

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"deputy/internal/incident"
)

// Source is what evidence calls this source.
const Source = "kubernetes"

// Every cluster still serves Endpoints, and kubectl's usual listings have no EndpointSlices.
type endpoints = corev1.Endpoints //nolint:staticcheck // see above

// A Snapshot is a cluster's objects at one moment. The zero value is empty.
type Snapshot struct {
	At time.Time
	// Logs are filed under the names that Logged gives.
	Logs []incident.LogLine
	// Names gives workloads the service names that the configuration knows them by. A Ref may leave out its kind and namespace.
	Names map[Ref]string
	// Services are those that the incident is about. Faults that have nothing to do with them count for less.
	Services []string

	listed map[string]bool

	workloads   []*Workload
	pods        []*corev1.Pod
	replicaSets []*appsv1.ReplicaSet
	revisions   []*appsv1.ControllerRevision
	jobs        []*batchv1.Job
	services    []*corev1.Service
	endpoints   []*endpoints
	events      []*corev1.Event
	nodes       []*corev1.Node
	claims      []*corev1.PersistentVolumeClaim
	volumes     []*corev1.PersistentVolume
	classes     []*storagev1.StorageClass
	quotas      []*corev1.ResourceQuota
	accounts    []*corev1.ServiceAccount
	policies    []*networkingv1.NetworkPolicy
	ingresses   []*networkingv1.Ingress
	autoscalers []*autoscalingv2.HorizontalPodAutoscaler
}

// Listed records that every object of a kind has been added, even if there were none.
func (s *Snapshot) Listed(kind string) {
	if s.listed == nil {
		s.listed = map[string]bool{}
	}
	s.listed[kind] = true
}

// Add takes over an object. One of a kind that no rule reads is dropped.
func (s *Snapshot) Add(object runtime.Object) {
	if w := WorkloadOf(object); w != nil {
		s.workloads = append(s.workloads, w)
		return
	}
	switch o := object.(type) {
	case *corev1.Pod:
		s.pods = append(s.pods, o)
	case *appsv1.ReplicaSet:
		s.replicaSets = append(s.replicaSets, o)
	case *appsv1.ControllerRevision:
		s.revisions = append(s.revisions, o)
	case *batchv1.Job:
		s.jobs = append(s.jobs, o)
	case *corev1.Service:
		s.services = append(s.services, o)
	case *endpoints:
		s.endpoints = append(s.endpoints, o)
	case *corev1.Event:
		s.events = append(s.events, o)
	case *corev1.Node:
		s.nodes = append(s.nodes, o)
	case *corev1.PersistentVolumeClaim:
		s.claims = append(s.claims, o)
	case *corev1.PersistentVolume:
		s.volumes = append(s.volumes, o)
	case *storagev1.StorageClass:
		s.classes = append(s.classes, o)
	case *corev1.ResourceQuota:
		s.quotas = append(s.quotas, o)
	case *corev1.ServiceAccount:
		s.accounts = append(s.accounts, o)
	case *networkingv1.NetworkPolicy:
		s.policies = append(s.policies, o)
	case *networkingv1.Ingress:
		s.ingresses = append(s.ingresses, o)
	case *autoscalingv2.HorizontalPodAutoscaler:
		s.autoscalers = append(s.autoscalers, o)
	}
}

// Observe returns the faults, the dependencies and the day's changes. It leaves the logs out.
// A fault in a service that the incident is not about counts for little unless it began after from.
func (s *Snapshot) Observe(from time.Time) incident.Observation {
	c := s.index()
	c.readAddresses()
	c.readLogs()
	for _, w := range c.apps {
		c.checkController(w)
		for _, p := range w.pods {
			c.checkPod(w, p)
		}
		c.checkAddresses(w)
		c.checkHostAliases(w)
		c.checkPolicies(w)
		c.checkComplaints(w)
	}
	c.checkServices()
	c.checkIngresses()
	c.checkNodes()
	c.checkClosedNodes()
	c.checkServers()
	c.checkDNS()
	c.followCalls()
	return incident.Observation{Findings: c.findings(from), Changes: c.changes(s.At.Add(-24 * time.Hour)), Edges: c.edges()}
}

// Workloads names the service of each workload.
func (s *Snapshot) Workloads() (services []string) {
	for _, a := range s.index().apps {
		if a.rolls {
			services = append(services, a.service)
		}
	}
	return services
}

// Edges returns the calls that environment variables, arguments and Services imply.
func (s *Snapshot) Edges() []incident.Edge {
	c := s.index()
	c.readAddresses()
	return c.edges()
}

// find returns the object with this name, or nil.
func find[T metav1.Object](objects []T, namespace, name string) (none T) {
	for _, o := range objects {
		if o.GetName() == name && o.GetNamespace() == namespace {
			return o
		}
	}
	return none
}
