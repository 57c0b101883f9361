package rank

import (
	"time"

	"deputy/internal/incident"
)

func (t *track) end() int64 { return t.Times[len(t.Times)-1] }

// silentSince returns when every series of the service stopped while other services' went on.
// Only a series that needs no traffic, such as memory, shows that the process is gone.
func (e *estate) silentSince(s *service) (witness *track, at time.Time) {
	for _, t := range s.tracks {
		if t.end() > e.lastSample-3*t.step {
			return nil, at
		}
		if t.family != trafficFamily && t.family != latencyFamily && t.family != errorFamily && len(t.Times) >= 5 && (witness == nil || t.end() > witness.end()) {
			witness = t
		}
	}
	if witness == nil {
		return nil, at
	}
	return witness, time.Unix(witness.end(), 0).In(e.alertAt.Location())
}

func (e *estate) weighSilence(s *service) {
	if t, at := e.silentSince(s); t != nil {
		s.add(&clue{
			Reason: incident.Reason{Signal: incident.SignalErrors, Weight: 0.9 * nearness(at.Sub(e.onset), max(180, 4*t.step)), Metric: t.Metric, Origin: t.Origin},
			family: restartFamily,
			words:  func() string { return "stopped reporting metrics at " + clock(at) },
		})
	}
}
