package rank

import "deputy/internal/incident"

// StandsOut is the score below which nobody is accused.
const StandsOut = 0.35

// confidence asks two things of the first suspect: that it is clearly sick, and that no rival is close.
func (e *estate) confidence(suspects []incident.Suspect) incident.Confidence {
	if len(suspects) == 0 || suspects[0].Score < StandsOut {
		return incident.NoConfidence
	}
	if e.byName[suspects[0].Service].isNoise() {
		return incident.NoConfidence
	}
	first, rival := suspects[0], 0.0
	for _, s := range suspects[1:] {
		if s.ExplainedBy != first.Service {
			rival = max(rival, s.Score)
		}
	}
	switch {
	case !e.corroborated(e.byName[first.Service]):
		return incident.LowConfidence
	case first.Score >= 0.7 && rival <= 0.6*first.Score:
		return incident.HighConfidence
	case first.Score >= 0.6 && rival <= 0.85*first.Score:
		return incident.MediumConfidence
	}
	return incident.LowConfidence
}

// corroborated reports whether more speaks against the service than one series that might move
// in ordinary life: its own alert, a second kind of evidence, or a sign that is beyond doubt.
func (e *estate) corroborated(s *service) bool {
	if s.alerted {
		return true
	}
	if lead := s.clues[0]; lead.track != nil && lead.shift.at <= e.alertAt.Unix() && lead.shift.progress(lead.track.Values[len(lead.track.Values)-1]) < 0.1 {
		return false // it came before the alert, and has passed
	}
	kinds := 0
	for f := range families {
		if f != trafficFamily && s.strongest(f) >= 0.25 {
			kinds++
		}
	}
	return kinds >= 2 || s.strongest(findingFamily, changeFamily, restartFamily, errorFamily) >= 0.6 ||
		s.strongest(logFamily) >= 0.75 || s.strongest(cpuFamily) >= 0.85 || s.sickness >= 0.85
}
