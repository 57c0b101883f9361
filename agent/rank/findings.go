package rank

import (
	"slices"

	"deputy/internal/incident"
)

// weighFindings counts what a platform states outright. A stated cause outweighs
// anything inferred, and outranks every service that it explains.
func (e *estate) weighFindings(findings []incident.Finding) {
	clues := make([]*clue, len(findings))
	for i, f := range findings {
		weight := min(f.Weight, 1)
		if weight >= 0.5 {
			weight += 4 * (weight - 0.5)
		}
		clues[i] = &clue{
			Reason: incident.Reason{Signal: incident.SignalFinding, Weight: weight, Finding: &f, Origin: f.Origin},
			family: findingFamily,
			words: func() string {
				if f.Detail == "" {
					return f.Fault
				}
				return f.Fault + ": " + f.Detail
			},
		}
		e.service(f.Service).add(clues[i])
	}
	for i, f := range findings {
		cause := e.service(f.Service)
		if f.Weight < 0.5 {
			continue
		}
		for _, name := range f.Explains {
			s := e.service(name)
			if s == cause || cause.explainedBy == name && explains(findings, name, f.Service) {
				continue
			}
			s.explainedBy = cause.name
			clues[i].Weight *= 1 + 0.1/float64(len(f.Explains))
			s.capAt(cause.score() / 2)
		}
		for _, caller := range cause.callers {
			if caller.explainedBy == "" && caller.strongest(findingFamily) < 0.5 && caller.strongest(relayed...) > 0 {
				caller.explainedBy = cause.name
				caller.discount(0.5, relayed...)
			}
		}
	}
	// Once a cause is itself explained, what it explains has to stay below it.
	for _, f := range findings {
		for _, name := range f.Explains {
			if s := e.service(name); s.explainedBy == f.Service {
				s.capAt(0.9 * e.service(f.Service).score())
			}
		}
	}
}

func explains(findings []incident.Finding, cause, effect string) bool {
	return slices.ContainsFunc(findings, func(f incident.Finding) bool { return f.Service == cause && slices.Contains(f.Explains, effect) })
}

// capAt scales the service's clues down until its score is at most limit.
func (s *service) capAt(limit float64) {
	if score := s.score(); score > limit {
		s.scale(limit / score)
	}
}
