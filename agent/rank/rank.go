// Package rank orders the services that may have caused an incident, and says
// why in words and numbers. It does no I/O and knows no service by name.
//
// It finds when the trouble began, measures how far each series and log pattern
// moved and stayed, and then moves blame from symptoms to causes: from callers to
// their sick dependencies, to recent changes and to faults that a platform states.
package rank

import (
	"cmp"
	"math"
	"slices"
	"time"

	"deputy/internal/incident"
)

// Input is what is known about one incident.
type Input struct {
	Observation incident.Observation
	AlertAt     time.Time
	Alerted     []string // the services that alerts named; may be empty
}

// Rank lists every service that has any evidence against it, likeliest first.
// When nothing stands out the list is still filled, and the confidence is none.
func Rank(in Input) incident.Ranking { return usualTuning.rank(in) }

// tuning holds the numbers to which accuracy is most sensitive, so that a benchmark can choose them with one data set left out.
type tuning struct {
	excuse     float64 // the share of a caller's symptoms that a sick dependency takes away
	busiest    float64 // the most that heavy traffic multiplies a symptom by
	centrality float64 // how strongly faint evidence favours a service with many neighbours
	slowest    float64 // how strongly, with no map, the service that slowed most is favoured
}

var usualTuning = tuning{excuse: 0.75, busiest: 1.6, centrality: 0.7, slowest: 0.5}

func (t tuning) rank(in Input) incident.Ranking {
	e := newEstate(in)
	e.tuning = t
	onset, found := e.findOnset()
	e.onset = onset
	for _, s := range e.services {
		s.weighSeries(onset)
		e.weighSilence(s)
	}
	e.weighLogs()
	e.weighStanding()
	e.discountHarmless()
	e.followCalls()
	e.weighChanges(in.Observation.Changes)
	e.weighFindings(in.Observation.Findings)
	e.demoteHarmless()
	e.discountStrangers()

	ranking := incident.Ranking{Suspects: e.suspects()}
	ranking.Confidence = e.confidence(ranking.Suspects)
	if ranking.Confidence != incident.NoConfidence && found {
		ranking.Onset = onset
	}
	return ranking
}

// An estate is every service that was seen, with the evidence against each.
type estate struct {
	tuning
	alertAt, onset time.Time
	services       []*service
	byName         map[string]*service
	findings       []incident.Finding
	lastSample     int64 // of any series
	// logsFrom and logsTo span the lines of all services.
	logsFrom, logsTo time.Time
}

type service struct {
	name             string
	alerted          bool
	tracks           []*track
	journal          journal
	callers, callees []*service

	// suffering is how clearly it shows symptoms that a dependency could cause, and sickness any at all.
	suffering, sickness float64
	victims             []*service // the callers whose trouble it accounts for
	creditedTo          *service   // the last whose walk counted it as a victim

	// harmless says that neither its callers nor the alerted services feel what it shows.
	harmless bool
	// unfelt says the same while the alerted services do show something, which it then cannot excuse.
	unfelt bool

	clues       []*clue
	explainedBy string
}

// A clue is a reason whose words are written only if it is shown.
type clue struct {
	incident.Reason
	// family groups clues that tell of the same thing, of which only the strongest counts.
	family family
	words  func() string
	track  *track
	shift  shift
	line   string // of a log clue
}

func newEstate(in Input) *estate {
	o := in.Observation
	e := &estate{alertAt: in.AlertAt, byName: map[string]*service{}, findings: o.Findings}
	for _, t := range newTracks(o.Series, in.AlertAt) {
		s := e.service(t.Service)
		s.tracks = append(s.tracks, t)
		e.lastSample = max(e.lastSample, t.end())
	}
	e.readLogs(o.Logs)
	for _, edge := range o.Edges {
		link(e.service(edge.Caller), e.service(edge.Callee))
	}
	for _, name := range in.Alerted {
		e.service(name).alerted = true
	}
	return e
}

func (e *estate) service(name string) *service {
	s := e.byName[name]
	if s == nil {
		s = &service{name: name}
		e.byName[name] = s
		e.services = append(e.services, s)
	}
	return s
}

func link(caller, callee *service) {
	if caller != callee && !slices.Contains(caller.callees, callee) {
		caller.callees = append(caller.callees, callee)
		callee.callers = append(callee.callers, caller)
	}
}

func (s *service) add(c *clue) {
	if c.Weight >= 0.005 {
		s.clues = append(s.clues, c)
	}
}

// strongest returns the weight of the service's strongest clue in any of the families.
func (s *service) strongest(families ...family) float64 {
	var weight float64
	for _, c := range s.clues {
		if slices.Contains(families, c.family) {
			weight = max(weight, c.Weight)
		}
	}
	return weight
}

// leading returns the strongest clue of each family, strongest first.
func (s *service) leading() []*clue {
	slices.SortStableFunc(s.clues, func(a, b *clue) int { return cmp.Compare(b.Weight, a.Weight) })
	var lead []*clue
	var seen [families]int
	for _, c := range s.clues {
		if seen[c.family]++; seen[c.family] <= c.family.shown() {
			lead = append(lead, c)
		}
	}
	return lead
}

// score adds up the families with falling shares, so that one clear sign beats many faint ones.
func (s *service) score() float64 {
	var score float64
	var seen [families]bool
	share := 1.0
	for _, c := range s.leading() {
		if !seen[c.family] {
			seen[c.family] = true
			score += share * c.Weight
			share *= 0.4
		}
	}
	return score
}

func (e *estate) suspects() []incident.Suspect {
	suspects := []incident.Suspect{}
	for _, s := range e.services {
		if len(s.clues) == 0 || s.name == "" {
			continue
		}
		suspect := incident.Suspect{Service: s.name, Score: round(s.score()), ExplainedBy: s.explainedBy}
		for _, c := range s.leading() {
			// A faint wobble beside a clear sign is noise to the reader.
			if c.track != nil && c.Weight < s.clues[0].Weight/10 {
				continue
			}
			reason := c.Reason
			reason.Text, reason.Weight = c.words(), round(c.Weight)
			suspect.Reasons = append(suspect.Reasons, reason)
		}
		suspects = append(suspects, suspect)
	}
	slices.SortFunc(suspects, func(a, b incident.Suspect) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Service, b.Service))
	})
	return suspects
}

func round(v float64) float64 { return math.Round(v*1e4) / 1e4 }
