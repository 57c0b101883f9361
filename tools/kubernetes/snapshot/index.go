package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"deputy/internal/incident"
)

const (
	// recent is how long an event or an exit still speaks of the present.
	recent = 20 * time.Minute
	// prompt is far longer than a working scheduler, controller or kubelet takes to react.
	prompt = 20 * time.Second
)

// A cluster is a snapshot with its objects tied together, and the faults found so far.
type cluster struct {
	*Snapshot
	apps     []*app
	appAt    map[Ref]*app
	eventsOf map[Ref][]*corev1.Event // newest first
	fronts   map[Ref]*front
	faults   []*fault
	faultAt  map[[2]string]*fault
}

// An app is whatever owns pods: a workload, a Job or CronJob, another controller, or a lone pod.
type app struct {
	Workload
	service     string
	rolls       bool // it is a workload that was listed, so its counts and revisions are known
	pods        []*corev1.Pod
	replicaSets []*appsv1.ReplicaSet
	job         *batchv1.Job // the newest
	history     []Revision
	fronts      []*front
	addresses   []address
	callees     []*app
	complaints  []complaint
}

func (s *Snapshot) index() *cluster {
	c := &cluster{Snapshot: s, appAt: map[Ref]*app{}, eventsOf: map[Ref][]*corev1.Event{}, faultAt: map[[2]string]*fault{}}
	slices.SortStableFunc(s.events, func(a, b *corev1.Event) int { return lastSeen(b).Compare(lastSeen(a)) })
	for _, e := range s.events {
		about := Ref{e.InvolvedObject.Kind, cmp.Or(e.InvolvedObject.Namespace, e.Namespace), e.InvolvedObject.Name}
		if about.Kind == "Node" {
			about.Namespace = ""
		}
		c.eventsOf[about] = append(c.eventsOf[about], e)
	}
	for _, w := range s.workloads {
		a := c.app(w.Ref, w.Meta, w.Template)
		a.Workload, a.rolls = *w, true
	}
	for _, rs := range s.replicaSets {
		a := c.app(owner("ReplicaSet", &rs.ObjectMeta), &rs.ObjectMeta, &rs.Spec.Template)
		a.replicaSets, c.appAt[Ref{"ReplicaSet", rs.Namespace, rs.Name}] = append(a.replicaSets, rs), a
	}
	for _, job := range s.jobs {
		a := c.app(owner("Job", &job.ObjectMeta), &job.ObjectMeta, &job.Spec.Template)
		if c.appAt[Ref{"Job", job.Namespace, job.Name}] = a; a.job == nil || job.CreationTimestamp.After(a.job.CreationTimestamp.Time) {
			a.job = job
		}
	}
	for _, p := range s.pods {
		ref := owner("Pod", &p.ObjectMeta)
		if name, ok := strings.CutSuffix(ref.Name, "-"+p.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && c.appAt[ref] == nil {
			ref.Kind, ref.Name = "Deployment", name // its ReplicaSet was not listed
		}
		a := c.appAt[ref]
		if a == nil {
			a = c.app(ref, &p.ObjectMeta, &corev1.PodTemplateSpec{ObjectMeta: p.ObjectMeta, Spec: p.Spec})
		}
		a.pods = append(a.pods, p)
	}
	for _, a := range c.apps {
		if a.rolls {
			a.history = history(&a.Workload, a.replicaSets, s.revisions)
		}
	}
	c.name()
	c.indexServices()
	return c
}

func (c *cluster) app(ref Ref, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) *app {
	if c.appAt[ref] == nil {
		c.appAt[ref] = &app{Workload: Workload{Ref: ref, Meta: meta, Template: template}}
		c.apps = append(c.apps, c.appAt[ref])
	}
	return c.appAt[ref]
}

// owner returns the object's controller, or else the object. A static pod's node is no controller.
func owner(kind string, meta *metav1.ObjectMeta) Ref {
	if o := metav1.GetControllerOfNoCopy(meta); o != nil && o.Kind != "Node" {
		return Ref{o.Kind, meta.Namespace, o.Name}
	}
	return Ref{kind, meta.Namespace, meta.Name}
}

// name gives each app its service's name: the configured one, else the one that
// the incident uses for it, else its own, with the namespace where two share it.
func (c *cluster) name() {
	homes, labelled := map[string][]string{}, map[string][]*app{}
	for _, a := range c.apps {
		homes[a.Name] = append(homes[a.Name], a.Namespace)
		for _, label := range NameLabels {
			if name := a.Meta.Labels[label]; a.rolls && !slices.Contains(labelled[name], a) {
				labelled[name] = append(labelled[name], a)
			}
		}
	}
	for _, a := range c.apps {
		a.service = a.Name
		if slices.ContainsFunc(homes[a.Name], func(namespace string) bool { return namespace != a.Namespace }) {
			a.service = a.Namespace + "/" + a.Name
		}
	}
	for _, service := range c.Services {
		if apps := labelled[service]; len(apps) == 1 && homes[service] == nil && !slices.Contains(c.Services, apps[0].service) {
			apps[0].service = service
		}
	}
	for _, a := range c.apps {
		a.service = cmp.Or(c.Names[a.Ref], c.Names[Ref{"", a.Namespace, a.Name}], c.Names[Ref{a.Kind, "", a.service}], c.Names[Ref{Name: a.service}], a.service)
	}
}

func lastSeen(e *corev1.Event) time.Time {
	at := incident.Latest(e.LastTimestamp.Time, e.EventTime.Time, e.FirstTimestamp.Time)
	if e.Series != nil {
		at = incident.Latest(at, e.Series.LastObservedTime.Time)
	}
	if at.IsZero() {
		return e.CreationTimestamp.Time
	}
	return at
}

// warning returns the newest recent message about an object that has one of the reasons and begins with prefix, or "".
func (c *cluster) warning(kind string, meta *metav1.ObjectMeta, prefix string, reasons ...string) string {
	for _, e := range c.eventsOf[Ref{kind, meta.Namespace, meta.Name}] {
		// The kubelet gives a node's name as its UID.
		namesake := kind != "Node" && e.InvolvedObject.UID != "" && meta.UID != "" && e.InvolvedObject.UID != meta.UID
		if !namesake && c.isRecent(lastSeen(e)) && slices.Contains(reasons, e.Reason) && strings.HasPrefix(e.Message, prefix) {
			return cmp.Or(e.Message, e.Reason)
		}
	}
	return ""
}

func (c *cluster) isRecent(at time.Time) bool { return at.IsZero() || c.At.Sub(at) < recent }

func (c *cluster) age(meta *metav1.ObjectMeta) time.Duration {
	return c.At.Sub(meta.CreationTimestamp.Time)
}

func condition(p *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func ready(p *corev1.Pod) bool { return condition(p, corev1.PodReady).Status == corev1.ConditionTrue }

func finished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// short reports whether the app has fewer ready pods than it should.
func (a *app) short() bool {
	var n int32
	for _, p := range a.pods {
		if ready(p) {
			n++
		}
	}
	if len(a.pods) == 0 {
		n = a.Available
	}
	return n < a.Want || !a.rolls && n == 0
}
