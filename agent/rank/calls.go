package rank

import (
	"fmt"
	"slices"
	"strings"

	"deputy/internal/incident"
)

// relayed are the families that a service may only be passing on from a dependency.
var relayed = []family{errorFamily, latencyFamily, logFamily, backlogFamily}

// inherent are the families that tell of the service's own process.
var inherent = []family{cpuFamily, memoryFamily, diskFamily, restartFamily}

// followCalls moves blame from each caller to the sick dependency that accounts for it.
func (e *estate) followCalls() {
	e.linkByLogs()
	e.blameSlowCallers()
	e.blameUnseenCallees()
	suffering, sickness := map[*service]float64{}, map[*service]float64{}
	for _, s := range e.services {
		suffering[s] = s.strongest(relayed...)
		sickness[s] = max(suffering[s], 0.8*s.strongest(inherent...))
	}
	type excuse struct {
		caller, callee *service
		share          float64
	}
	var excuses []excuse
	blamers := map[*service][]string{}
	credit := map[*service]float64{}
	for _, s := range e.services {
		best := excuse{caller: s}
		for _, d := range s.dependencies() {
			share := min(1, sickness[d]/max(suffering[s], 0.3))
			if slices.Contains(d.dependencies(), s) && sickness[d] <= sickness[s] {
				continue // in a cycle, only the sicker one explains the other
			}
			if share *= share; share > best.share {
				best.callee, best.share = d, share
			}
			if share >= 0.4 && suffering[s] >= 0.15 {
				blamers[d], credit[d] = append(blamers[d], s.name), credit[d]+share*suffering[s]
			}
		}
		if best.callee != nil && suffering[s] > 0 {
			excuses = append(excuses, best)
		}
	}
	for _, x := range excuses {
		if x.share >= 0.4 && suffering[x.caller] > x.caller.strongest(inherent...) {
			x.caller.explainedBy = x.callee.name
		}
	}
	for d, names := range blamers {
		d.add(&clue{
			Reason: incident.Reason{Signal: incident.SignalMetric, Weight: min(pCredit*credit[d], 0.99*sickness[d])},
			family: callerFamily,
			words:  func() string { return "services that depend on it are in trouble too: " + list(names) },
		})
	}
	for _, x := range excuses {
		x.caller.discount(1-pExplain*x.share, append(relayed, callerFamily)...)
	}
}

// blameSlowCallers finds a caller whose unrelated dependencies all slow down at
// once, for no reason of their own. What they share is that caller and its network.
func (e *estate) blameSlowCallers() {
	for _, s := range e.services {
		own := s.strongest(latencyFamily)
		var slow []*service
		timed := 0
		for _, d := range s.callees {
			if slices.ContainsFunc(d.tracks, func(t *track) bool { return t.family == latencyFamily }) {
				timed++
			}
			if d.strongest(latencyFamily) >= 0.55 && d.strongest(inherent...) < 0.5 {
				slow = append(slow, d)
			}
		}
		roots := slices.DeleteFunc(slices.Clone(slow), func(d *service) bool {
			return slices.ContainsFunc(d.callees, func(below *service) bool { return below.strongest(latencyFamily) >= 0.55 })
		})
		if len(roots) < 2 || 2*len(slow) < timed || own < pOwn {
			continue
		}
		s.add(&clue{
			Reason: incident.Reason{Signal: incident.SignalLatency, Weight: roots[0].strongest(latencyFamily), Rose: true},
			family: otherFamily,
			words:  func() string { return fmt.Sprintf("%d of the services that it calls slowed down together", len(slow)) },
		})
		for _, d := range slow {
			d.explainedBy = s.name
			d.discount(0.4, relayed...)
		}
	}
}

// blameUnseenCallees finds a service that looks well from inside while its
// callers wait on their calls, as happens when the network in front of it is slow.
func (e *estate) blameUnseenCallees() {
	waiting := func(s *service) (weight float64) {
		for _, c := range s.clues {
			if c.track != nil && c.track.outbound && c.Rose && c.family == latencyFamily {
				weight = max(weight, c.Weight/pOut)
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
			Reason: incident.Reason{Signal: incident.SignalLatency, Weight: pUnseen * sum / float64(len(s.callers)), Rose: true},
			family: otherFamily,
			words:  func() string { return "outbound calls slowed at its callers: " + list(names) },
		})
	}
}

func (s *service) discount(factor float64, families ...family) {
	for _, c := range s.clues {
		if slices.Contains(families, c.family) {
			c.Weight *= factor
		}
	}
}

// dependencies returns what the service calls, looking through those that report nothing.
func (s *service) dependencies() []*service {
	found := slices.Clone(s.callees)
	for i := 0; i < len(found); i++ {
		if found[i].observed() {
			continue
		}
		for _, d := range found[i].callees {
			if d != s && !slices.Contains(found, d) {
				found = append(found, d)
			}
		}
	}
	return found
}

func (s *service) observed() bool { return len(s.tracks) > 0 || len(s.journal.lines) > 0 }

// linkByLogs takes a new error that names another service as a call to it.
func (e *estate) linkByLogs() {
	for _, s := range e.services {
		for _, c := range s.clues {
			if c.family != logFamily || !c.Rose || c.Weight < 0.35 {
				continue
			}
			for _, other := range e.services {
				if !slices.Contains(s.callers, other) && mentions(c.line, other.name) {
					link(s, other)
				}
			}
		}
	}
}

// mentions reports whether text holds name as a whole word, and not as part of a path.
func mentions(text, name string) bool {
	inWord := func(b byte) bool {
		return b == '-' || b == '_' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
	}
	for from := 0; len(name) >= 2; {
		i := strings.Index(text[from:], name)
		if i < 0 {
			break
		}
		start, end := from+i, from+i+len(name)
		inPath := strings.HasSuffix(text[:start], "/") && !strings.HasSuffix(text[:start], "//")
		if (start == 0 || !inWord(text[start-1])) && (end == len(text) || !inWord(text[end])) && !inPath {
			return true
		}
		from = end
	}
	return false
}
