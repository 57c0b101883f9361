package rank

import (
	"math"
	"slices"
	"time"

	"deputy/internal/incident"
)

// weighSeries turns each series that moved at the onset into a clue.
func (s *service) weighSeries(onset time.Time) {
	for _, t := range s.tracks {
		i := t.index(onset.Unix())
		if i == 0 {
			continue
		}
		sh := t.measure(i, normOf(t.Values[:i]))
		if early := t.earlyStrain(onset); early.weight > sh.weight {
			sh = early
		}
		if sh.weight == 0 {
			continue
		}
		s.add(&clue{
			Reason: incident.Reason{Signal: t.signal, Weight: sh.weight, Metric: t.Metric, Rose: sh.rose(), Origin: t.Origin},
			family: t.family, track: t, shift: sh,
			words: func() string { return t.tell(sh, onset.Location()) },
		})
	}
	// CPU that only keeps pace with traffic is a service doing its job.
	var growth float64
	for _, c := range s.clues {
		if c.Signal == incident.SignalTraffic && c.Rose {
			growth = max(growth, c.shift.to/c.shift.from)
		}
	}
	for _, c := range s.clues {
		if c.family == cpuFamily && c.Rose && c.shift.to <= 1.5*growth*c.shift.from {
			c.Weight *= 0.5
		}
	}
	s.weighWaiting()
	if !s.alerted {
		s.discount(min(1, s.busyness()), errorFamily, latencyFamily)
	}
}

// earlyStrain is a resource's move before the onset: it may run short long before anyone notices.
func (t *track) earlyStrain(onset time.Time) shift {
	if !slices.Contains(inherent, t.family) && t.family != backlogFamily {
		return shift{}
	}
	s := t.leak()
	if own := t.own; own.weight > 0 && own.at < onset.Unix() {
		if own.weight *= 0.4 * t.nearness(t.index(own.at), onset); own.weight > s.weight {
			return own
		}
	}
	return s
}

// leak measures a climb that has no onset: each quarter of the series lies above the one before.
func (t *track) leak() shift {
	quarter, last := len(t.Values)/4, len(t.Values)-1
	if quarter < 6 || t.rise == 0 || t.Values[0] <= 0 || t.Values[last] < 1.5*t.Values[0] {
		return shift{}
	}
	var earlier norm
	for i := range 4 {
		later := normOf(t.Values[i*quarter : (i+1)*quarter])
		if i > 0 && later.level-later.below <= earlier.level+earlier.above {
			return shift{}
		}
		earlier = later
	}
	s := shift{from: t.Values[0], to: t.Values[last], at: t.Times[0], gradual: true}
	s.size = (s.to - s.from) / t.noise(norm{level: s.from}, true, s.to)
	s.weight = 0.7 * t.rise * strength(s.size)
	return s
}

// weighWaiting discounts slow outbound calls that the service's own answers do not feel, such as idle connections.
func (s *service) weighWaiting() {
	if !slices.ContainsFunc(s.tracks, func(t *track) bool { return t.family == latencyFamily && !t.outbound }) {
		return
	}
	var felt float64
	for _, c := range s.clues {
		if c.family == latencyFamily && !c.track.outbound {
			felt = max(felt, c.Weight)
		}
	}
	for _, c := range s.clues {
		if c.family == latencyFamily && c.track.outbound {
			c.Weight *= min(1, 0.3+2*felt)
		}
	}
}

// busyness compares the service's traffic with its peers'. An idle service's ratios and
// quantiles rest on few requests, and the same ratio on a busy one is more harm.
func (s *service) busyness() float64 {
	for _, t := range s.tracks {
		if t.signal == incident.SignalTraffic && t.peerLevel > 0 {
			traffic := max(t.usual.level+t.Values[len(t.Values)-1], 0) / 2
			return max(0.35, math.Pow(traffic/t.peerLevel, 0.3))
		}
	}
	return 1
}
