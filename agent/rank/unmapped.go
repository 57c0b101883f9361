package rank

import "math"

func (s *service) mapped() bool { return len(s.callers)+len(s.callees) > 0 }

// favourSlowest stands in for a missing map. A delay is a smaller part of each caller's time than of the
// service where it starts, and reaches only some of the caller's requests. So the one that slowed most leads.
func (e *estate) favourSlowest() {
	slowdowns := map[*service]float64{}
	var most, clearest float64
	for _, s := range e.services {
		if !s.mapped() {
			slowdowns[s] = s.slowdown()
			most = max(most, slowdowns[s])
			for _, c := range s.clues {
				if c.family == latencyFamily {
					clearest = max(clearest, c.shift.size)
				}
			}
		}
	}
	for s, slowdown := range slowdowns {
		for _, c := range s.clues {
			if c.family == latencyFamily {
				c.Weight *= math.Pow(c.shift.size/clearest, 0.08)
			}
		}
		if slowdown > 0 {
			s.discount(math.Pow(slowdown/most, e.slowest), latencyFamily)
		}
	}
}

// slowdown is the logarithm of how many times longer the service's typical request takes, or 0 if it is not clearly slower.
func (s *service) slowdown() (most float64) {
	_, hasMedian := s.medianSlowness()
	for _, c := range s.clues {
		if c.family == latencyFamily && !c.track.outbound && c.Weight >= 0.3 && c.shift.from > 0 {
			added := c.shift.to/c.shift.from - 1
			if hasMedian && !c.track.median {
				added /= 10 // a high quantile speaks for a tenth of the requests at most
			}
			most = max(most, math.Log1p(added))
		}
	}
	return most
}
