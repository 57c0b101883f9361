package rank

import (
	"math"
	"slices"
	"strings"

	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// relayed are the families that a service may only be passing on from a dependency.
var relayed = []family{errorFamily, latencyFamily, logFamily, backlogFamily}

// inherent are the families that tell of the service's own process.
var inherent = []family{cpuFamily, memoryFamily, diskFamily, restartFamily}

// followCalls moves blame from each caller to the sick dependency that accounts for it.
func (e *estate) followCalls() {
	e.linkByLogs()
	e.favourSlowest()
	e.blameSlowCallers()
	e.blameUnseenCallees()
	for _, s := range e.services {
		s.suffering = s.strongest(relayed...)
		s.sickness = max(s.suffering, 0.8*s.strongest(inherent...), s.strongest(linkFamily))
	}
	excused := make([]float64, len(e.services))
	for i, s := range e.services {
		for _, d := range s.dependencies() {
			share := d.accountsFor(s)
			if share >= 0.4 && s.suffering >= 0.15 {
				d.victims = append(d.victims, s)
			}
			if share <= excused[i] {
				continue
			}
			if excused[i] = share; share >= 0.4 && s.suffering > s.strongest(inherent...) {
				s.explainedBy = d.name
			}
		}
	}
	for i, s := range e.services {
		s.creditVictims()
		s.discount(1-e.excuse*excused[i], append(relayed, callerFamily)...)
		if len(s.callers) > 0 && s.explainedBy == "" {
			s.discount(min(e.busiest, max(1, s.busyness())), errorFamily, latencyFamily, callerFamily)
		}
	}
	e.favourHubs()
	for _, s := range e.services {
		// An alert spares its service the discounts for little traffic and few neighbours. That must not lift it over its cause.
		if s.alerted && s.explainedBy != "" {
			s.capAt(0.9 * e.byName[s.explainedBy].score())
		}
	}
}

// favourHubs orders faint evidence. A service at the edge of the graph, with few
// neighbours, is less likely to be behind an alert than one in the middle.
func (e *estate) favourHubs() {
	most := 0
	for _, s := range e.services {
		most = max(most, len(s.callers)+len(s.callees))
	}
	for _, s := range e.services {
		if s.alerted || !s.mapped() && !s.measures(trafficFamily) {
			continue // an alert says more than the graph, which says nothing of a machine that takes no calls
		}
		centrality := float64(1+len(s.callers)+len(s.callees)) / float64(1+most)
		s.scale(math.Pow(centrality, e.centrality*max(0, 1-s.score())))
	}
}

func (s *service) scale(factor float64) {
	for _, c := range s.clues {
		c.Weight *= factor
	}
}

// accountsFor is the share of its caller's trouble that the service can be the cause of.
func (s *service) accountsFor(caller *service) float64 {
	if s.unfelt && s.suffering < 0.15 {
		return 0
	}
	if s.explainedBy == caller.name || s.sickness <= caller.sickness && slices.Contains(s.dependencies(), caller) {
		return 0 // in a cycle, only the sicker one explains the other
	}
	share := min(1, s.sickness/max(caller.suffering, 0.3))
	return share * share
}

// maxVictims bounds the walk up from one service. More would add nothing to its score.
const maxVictims = 100

// creditVictims counts against a service all the trouble that it accounts for, however far up.
func (s *service) creditVictims() {
	victims := slices.Clone(s.victims)
	for _, v := range victims {
		v.creditedTo = s
	}
	var suffering float64
	for i := 0; i < len(victims) && i < maxVictims; i++ {
		suffering += victims[i].suffering
		for _, v := range victims[i].victims {
			if v != s && v.creditedTo != s {
				v.creditedTo, victims = s, append(victims, v)
			}
		}
	}
	s.add(&clue{
		Reason: incident.Reason{Signal: incident.SignalMetric, Weight: s.sickness * suffering / (suffering + 1)},
		family: callerFamily,
		words: func() string {
			var names []string
			for _, v := range victims {
				names = append(names, v.name)
			}
			return "services that depend on it are in trouble too: " + phrase.Few(names, 3)
		},
	})
}

func (s *service) measures(f family) bool {
	return slices.ContainsFunc(s.tracks, func(t *track) bool { return t.family == f })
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
	byFirstWord := map[string][]*service{}
	for _, s := range e.services {
		word := "" // for a name with no Latin word
		if words := strings.FieldsFunc(s.name, endsWord); len(words) > 0 {
			word = words[0]
		}
		byFirstWord[word] = append(byFirstWord[word], s)
	}
	for _, s := range e.services {
		for _, c := range s.clues {
			if c.family != logFamily || !c.Rose || c.Weight < 0.35 {
				continue
			}
			for _, word := range append(slices.Compact(slices.Sorted(strings.FieldsFuncSeq(c.line, endsWord))), "") {
				for _, other := range byFirstWord[word] {
					if mentions(c.line, other.name) && !slices.Contains(s.callers, other) {
						link(s, other)
					}
				}
			}
		}
	}
}

func endsWord(r rune) bool {
	return r != '-' && r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
}

// mentions reports whether text holds name as a whole word, and not as part of a path.
func mentions(text, name string) bool {
	for from := 0; len(name) >= 2; {
		i := strings.Index(text[from:], name)
		if i < 0 {
			break
		}
		start, end := from+i, from+i+len(name)
		inPath := strings.HasSuffix(text[:start], "/") && !strings.HasSuffix(text[:start], "//")
		if (start == 0 || endsWord(rune(text[start-1]))) && (end == len(text) || endsWord(rune(text[end]))) && !inPath {
			return true
		}
		from = end
	}
	return false
}
