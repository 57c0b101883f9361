package rank

import (
	"fmt"
	"slices"

	"deputy/internal/incident"
	"deputy/internal/phrase"
)

func (s *service) isSlow() bool { return s.strongest(latencyFamily) >= 0.4 }

// blameSlowCallers finds a caller whose dependencies slow down for no reason of their own, either
// several at once or only for a part of their requests. What those share is the caller and its network.
func (e *estate) blameSlowCallers() {
	type suspicion struct {
		caller      *service
		slow, roots []*service
		weight      float64
	}
	var suspicions []suspicion
	for _, s := range e.services {
		x := suspicion{caller: s}
		timed, partly := 0, 0
		for _, d := range s.callees {
			if d.measures(latencyFamily) {
				timed++
			}
			if d.isSlow() && d.strongest(inherent...) < 0.5 {
				x.slow, x.weight = append(x.slow, d), max(x.weight, d.strongest(latencyFamily))
			}
		}
		for _, d := range x.slow {
			if !slices.ContainsFunc(d.callees, (*service).isSlow) {
				x.roots = append(x.roots, d)
			}
			if median, known := d.medianSlowness(); known && median < 0.2 {
				partly++
			}
		}
		median, _ := s.medianSlowness()
		together := len(x.roots) >= 2 && 2*len(x.slow) >= timed && s.strongest(latencyFamily) >= 0.1
		if together || partly > 0 && partly == len(x.slow) && median >= 0.4 {
			suspicions = append(suspicions, x)
		}
	}
	for _, x := range suspicions {
		// A dependency that is suspected for the same reasons, and more, is the better answer.
		if slices.ContainsFunc(suspicions, func(y suspicion) bool {
			return slices.Contains(x.slow, y.caller) && !slices.ContainsFunc(x.roots, func(d *service) bool { return !slices.Contains(y.slow, d) })
		}) {
			continue
		}
		x.caller.add(slowCallees(len(x.slow), x.weight))
		for _, d := range x.slow {
			d.explainedBy = x.caller.name
		}
	}
	for _, s := range e.services {
		if s.explainedBy != "" {
			s.discount(0.4, append(relayed, linkFamily)...)
		}
	}
}

func slowCallees(n int, weight float64) *clue {
	return &clue{
		Reason: incident.Reason{Signal: incident.SignalLatency, Weight: weight, Rose: true},
		family: linkFamily,
		words: func() string {
			return fmt.Sprintf("%s that it calls slowed, with no cause seen there", phrase.Count(n, "service"))
		},
	}
}

// medianSlowness is how clearly the service's typical request slowed, if that is measured.
func (s *service) medianSlowness() (weight float64, known bool) {
	for _, c := range s.clues {
		if c.track != nil && c.track.median {
			weight = max(weight, c.Weight)
		}
	}
	return weight, slices.ContainsFunc(s.tracks, func(t *track) bool { return t.median })
}

// blameUnseenCallees finds a service that looks well from inside while its
// callers wait on their calls, as happens when the network in front of it is slow.
func (e *estate) blameUnseenCallees() {
	waiting := func(s *service) (weight float64) {
		for _, c := range s.clues {
			if c.track != nil && c.track.outbound && c.Rose && c.family == latencyFamily {
				weight = max(weight, c.Weight/outboundShare)
			}
		}
		return weight
	}
	for _, s := range e.services {
		var sum, most float64
		var names []string
		for _, caller := range s.callers {
			if w := waiting(caller); w >= 0.3 {
				sum, most, names = sum+w, max(most, w), append(names, caller.name)
			}
		}
		if len(names) == 0 || len(names) == 1 && waiting(s) < 0.3 && len(s.callers[0].callees) > 1 {
			continue
		}
		s.add(&clue{
			Reason: incident.Reason{Signal: incident.SignalLatency, Weight: 0.9 * sum / float64(len(s.callers)), Rose: true},
			family: linkFamily,
			words:  func() string { return "outbound calls slowed at its callers: " + phrase.Few(names, 3) },
		})
	}
}
