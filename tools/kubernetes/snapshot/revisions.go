package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotations that kubectl and the controllers keep.
const (
	RestartedAt = "kubectl.kubernetes.io/restartedAt"
	ChangeCause = "kubernetes.io/change-cause"
)

// A Revision is one pod template that a workload has had.
type Revision struct {
	Number   int64
	Template *corev1.PodTemplateSpec
	Meta     *metav1.ObjectMeta
	// Ready counts its ready pods. Only a Deployment's revisions have them.
	Ready int32
}

// History returns a workload's revisions, oldest first.
func (s *Snapshot) History(w *Workload) []Revision { return history(w, s.replicaSets, s.revisions) }

func history(w *Workload, replicaSets []*appsv1.ReplicaSet, revisions []*appsv1.ControllerRevision) (found []Revision) {
	owns := func(meta *metav1.ObjectMeta) bool {
		o := metav1.GetControllerOfNoCopy(meta)
		return o != nil && (Ref{o.Kind, meta.Namespace, o.Name}) == w.Ref && (o.UID == w.Meta.UID || o.UID == "")
	}
	for _, rs := range replicaSets {
		if number, err := strconv.ParseInt(rs.Annotations["deployment.kubernetes.io/revision"], 10, 64); err == nil && owns(&rs.ObjectMeta) {
			found = append(found, Revision{number, &rs.Spec.Template, &rs.ObjectMeta, rs.Status.ReadyReplicas})
		}
	}
	for _, r := range revisions {
		var saved appsv1.DaemonSet // a StatefulSet's template is in the same place
		if owns(&r.ObjectMeta) && json.Unmarshal(r.Data.Raw, &saved) == nil {
			found = append(found, Revision{Number: r.Revision, Template: &saved.Spec.Template, Meta: &r.ObjectMeta})
		}
	}
	slices.SortFunc(found, func(a, b Revision) int { return cmp.Compare(a.Number, b.Number) })
	return found
}

// Essence returns a copy of a template without what a controller or a restart adds.
func Essence(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	t := template.DeepCopy()
	delete(t.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(t.Annotations, RestartedAt)
	return t
}

// Fingerprint is equal for templates that differ at most by a restart.
func Fingerprint(template *corev1.PodTemplateSpec) string {
	text, _ := json.Marshal(Essence(template)) // an API type always encodes
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:5])
}

// rolledOutAt returns when a revision became the current one. A rollback reuses an
// old ReplicaSet, so then it is when the controller began to scale that up again.
func (c *cluster) rolledOutAt(a *app, i int) time.Time {
	r := a.history[i]
	at := r.Meta.CreationTimestamp.Time
	if i == 0 || !at.Before(a.history[i-1].Meta.CreationTimestamp.Time) {
		return at
	}
	for _, e := range c.eventsOf[a.Ref] {
		if s, ok := parseScaling(e); ok && s.replicaSet == r.Meta.Name && s.From == 0 && s.To > 0 {
			return s.At
		}
	}
	return at
}

// justRolledOut reports whether the app has an earlier template, and left it within a day or is still leaving it.
func (c *cluster) justRolledOut(a *app) bool {
	now := Fingerprint(a.Template)
	for i := len(a.history) - 2; i >= 0; i-- {
		if Fingerprint(a.history[i].Template) != now {
			return a.Updated < a.Have || c.At.Sub(c.rolledOutAt(a, i+1)) < 24*time.Hour
		}
	}
	return false
}

// A Scaling is a change to a Deployment's count of pods. From is 0 where an old controller does not state it.
type Scaling struct {
	From, To   int32
	At         time.Time
	down       bool
	replicaSet string
}

// The order of "from" and "to" has changed between versions.
var scaled = regexp.MustCompile(`Scaled (up|down) replica set (\S+)(?: from (\d+))? to (\d+)(?: from (\d+))?`)

func parseScaling(e *corev1.Event) (Scaling, bool) {
	m := scaled.FindStringSubmatch(e.Message)
	if m == nil {
		return Scaling{}, false
	}
	from, _ := strconv.ParseInt(m[3]+m[5], 10, 32)
	to, _ := strconv.ParseInt(m[4], 10, 32)
	return Scaling{int32(from), int32(to), lastSeen(e), m[1] == "down", m[2]}, true
}

// LastScaleDown returns the step down that brought the workload to its present count, while the event lasts.
func (s *Snapshot) LastScaleDown(w *Workload) (Scaling, bool) {
	return lastScaleDown(w, s.History(w), s.index().eventsOf[w.Ref])
}

func lastScaleDown(w *Workload, history []Revision, events []*corev1.Event) (Scaling, bool) {
	for _, e := range events {
		// A rollout scales down only the older ReplicaSets.
		if s, ok := parseScaling(e); ok && s.down && s.To == w.Want && len(history) > 0 && s.replicaSet == history[len(history)-1].Meta.Name {
			return s, true
		}
	}
	return Scaling{}, false
}
