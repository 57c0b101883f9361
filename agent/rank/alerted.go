package rank

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"deputy/internal/incident"
)

// around returns the alerted services and all that can be reached from them in one direction.
func (e *estate) around(next func(*service) []*service) []*service {
	found := slices.DeleteFunc(slices.Clone(e.services), func(s *service) bool { return !s.alerted })
	seen := map[*service]bool{}
	for i := 0; i < len(found); i++ {
		for _, s := range next(found[i]) {
			if !s.alerted && !seen[s] {
				seen[s], found = true, append(found, s)
			}
		}
	}
	return found
}

func callees(s *service) []*service { return s.callees }

func callers(s *service) []*service { return s.callers }

func bestScore(services []*service) (best float64) {
	for _, s := range services {
		best = max(best, s.score())
	}
	return best
}

// weighStanding counts errors that never moved because they are older than the
// data, as in a new service or a long outage. It applies only when nothing moved.
func (e *estate) weighStanding() {
	suspects := e.around(callees)
	if bestScore(suspects) >= StandsOut {
		return
	}
	for _, s := range suspects {
		for _, t := range s.tracks {
			if t.family != errorFamily || !t.ratio || t.rise == 0 || len(t.Values) == 0 {
				continue
			}
			level := slices.Min(t.Values[len(t.Values)/2:])
			if share := level / t.whole(level); share >= 0.05 {
				s.add(&clue{
					Reason: incident.Reason{Signal: t.signal, Weight: 0.45 + 0.1*share, Metric: t.Metric, Rose: true, Origin: t.Origin},
					family: errorFamily,
					words: func() string {
						return fmt.Sprintf("%s stays at %s or more, with no healthy stretch to compare", cmp.Or(t.label, t.Metric), t.number(level, level))
					},
				})
			}
		}
	}
}

// discountHarmless plays down what hurts nobody, such as a batch job or a chatty exporter. Any estate has
// some at any time. It must not outweigh a quiet fault in the alerted service, nor confirm a false alarm.
func (e *estate) discountHarmless() {
	alerted := slices.DeleteFunc(slices.Clone(e.services), func(s *service) bool { return !s.alerted || !s.observed() })
	signAtAlert := bestScore(alerted) >= StandsOut
	serving := map[*service]bool{}
	for _, s := range e.services {
		serving[s] = s.measures(errorFamily) && s.measures(latencyFamily) && s.strongest(errorFamily, latencyFamily, restartFamily) < 0.2
	}
	for _, s := range e.services {
		if len(alerted) == 0 || s.alerted || s.strongest(errorFamily, restartFamily) >= 0.4 || s.strongest(latencyFamily) >= 0.7 {
			continue
		}
		unfelt := !slices.ContainsFunc(s.callers, func(caller *service) bool { return !serving[caller] }) && (serving[s] || len(s.callers) > 0)
		switch {
		case !signAtAlert:
			s.harmless = unfelt // with no sign at the alert to favour, the order stays
		case unfelt:
			s.unfelt = true
			s.discount(0.3, cpuFamily, memoryFamily, trafficFamily, latencyFamily, logFamily)
		case serving[s]:
			s.discount(0.3, cpuFamily, memoryFamily, trafficFamily)
		}
	}
}

// isNoise reports whether what the alert does not feel also harms nobody else: not the service's own answers, nor a caller.
func (s *service) isNoise() bool {
	strained := s.strongest(inherent...) >= 0.4 && s.strongest(latencyFamily) >= 0.15
	return s.harmless && !strained && len(s.victims) == 0 && s.slowdown() < math.Log(5) &&
		s.strongest(findingFamily, backlogFamily, diskFamily, otherFamily) < StandsOut
}

// demoteHarmless keeps what nobody feels below an alerted service that a change or a stated fault has since made a suspect.
func (e *estate) demoteHarmless() {
	best := bestScore(e.around(func(*service) []*service { return nil }))
	for _, s := range e.services {
		if best >= StandsOut && s.isNoise() {
			s.capAt(0.9 * best)
		}
	}
}

// discountStrangers keeps another outage from taking the blame for this one. Where the alert has
// a clear suspect along its own calls, a service that the map puts elsewhere stays below it.
func (e *estate) discountStrangers() {
	related := slices.Concat(e.around(callees), e.around(callers))
	best := bestScore(related)
	if best < 0.6 || !slices.ContainsFunc(related, func(s *service) bool { return !s.alerted }) {
		return
	}
	tied := map[string]bool{}
	for _, s := range related {
		tied[s.name], tied[s.explainedBy] = true, true
	}
	for _, s := range e.services {
		if s.mapped() && !tied[s.name] {
			s.capAt(best / 2)
		}
	}
}
