package snapshot

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Stream is the log of one run of one container.
type Stream struct {
	Service, Namespace, Pod, Container string
	Previous                           bool
}

// troubled is 2 for a pod that is not ready, 1 for one that restarted lately, and otherwise 0.
func troubled(p *corev1.Pod, now time.Time) int {
	if !ready(p) && !finished(p) {
		return 2
	}
	for _, status := range p.Status.ContainerStatuses {
		if end := lastExit(status); end != nil && (end.ExitCode != 0 || status.RestartCount > 0) && now.Sub(end.FinishedAt.Time) < recent {
			return 1
		}
	}
	return 0
}

// Logged returns the logs worth reading, best first: those of the incident's services, of
// apps in trouble, and of the databases that these may call. Each app gives its two worst pods.
func (s *Snapshot) Logged() (streams []Stream) {
	c := s.index()
	worth, anyTrouble := map[*app]int{}, false
	for _, a := range c.apps {
		slices.SortStableFunc(a.pods, func(p, q *corev1.Pod) int { return cmp.Compare(troubled(q, s.At), troubled(p, s.At)) })
		if len(a.pods) > 0 && troubled(a.pods[0], s.At) > 0 {
			worth[a], anyTrouble = 2, true
		}
		if i := slices.Index(s.Services, a.service); i >= 0 {
			worth[a] += ifElse(i < 3, 3, 1)
		}
	}
	slices.SortStableFunc(c.apps, func(a, b *app) int { return cmp.Compare(worth[b], worth[a]) })
	for _, a := range c.apps {
		if worth[a] > 0 || anyTrouble && a.storesData() {
			for _, p := range a.pods[:min(len(a.pods), 2)] {
				streams = append(streams, streamsOf(a.service, p, s.At)...)
			}
		}
	}
	return streams
}

// streamsOf returns the main container's log, and that of any other that is in trouble.
func streamsOf(service string, p *corev1.Pod, now time.Time) (streams []Stream) {
	main := p.Annotations[defaultContainer]
	if main == "" && len(p.Spec.Containers) > 0 {
		main = p.Spec.Containers[0].Name
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		stream := Stream{Service: service, Namespace: p.Namespace, Pod: p.Name, Container: status.Name}
		last := status.LastTerminationState.Terminated
		restarted := last != nil && (status.State.Waiting != nil || now.Sub(last.FinishedAt.Time) < recent)
		if status.State.Waiting == nil && (status.Name == main || !status.Ready || restarted) {
			streams = append(streams, stream)
		}
		if stream.Previous = true; restarted {
			streams = append(streams, stream)
		}
	}
	return streams
}
