package rank

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A vote is one piece of evidence's opinion of when the trouble began.
type vote struct {
	at     time.Time
	weight float64
}

// findOnset returns the moment on which the strongest evidence agrees, or else the alert's.
func (e *estate) findOnset() (onset time.Time, found bool) {
	var votes []vote
	var symptom vote        // the alerted services' clearest
	var reach time.Duration // around the symptom
	for _, s := range e.services {
		for _, t := range s.tracks {
			i, sh := t.ownOnset()
			if t.own = sh; sh.weight > 0.05 {
				// A move counts for less when there is little before it to compare with.
				weight := sh.weight * t.nearness(i, e.alertAt) * float64(i) / float64(i+3)
				v := vote{time.Unix(t.Times[i], 0), weight}
				if s.alerted && sh.weight >= 0.25 && weight > symptom.weight && (t.family == otherFamily || slices.Contains(relayed, t.family)) {
					symptom, reach = v, time.Duration(max(120, 2*t.step))*time.Second
				}
				votes = append(votes, v)
			}
		}
		votes = append(votes, e.logVotes(s)...)
	}
	for _, f := range e.findings {
		if f.Weight >= 0.5 && !f.Since.IsZero() {
			votes = append(votes, vote{f.Since, f.Weight * nearness(f.Since.Sub(e.alertAt), lookBack)})
		}
	}
	if symptom.weight > 0.2 {
		// The symptom tells which trouble the alert is about, but not when it began: an entry service feels it last.
		votes = slices.DeleteFunc(votes, func(v vote) bool { return v.at.Sub(symptom.at).Abs() > reach })
	}
	if len(votes) == 0 {
		return e.alertAt, false
	}
	slices.SortStableFunc(votes, func(a, b vote) int { return cmp.Compare(b.weight, a.weight) })
	votes = votes[:min(len(votes), 8)]
	slices.SortStableFunc(votes, func(a, b vote) int { return a.at.Compare(b.at) })
	var total, sum float64
	for _, v := range votes {
		total += math.Pow(v.weight, 4)
	}
	for _, v := range votes {
		// Effects trail their cause, so the onset is early among the votes.
		if sum += math.Pow(v.weight, 4); sum >= 0.35*total {
			onset = v.at
			break
		}
	}
	return onset.In(e.alertAt.Location()), true
}

// nearness discounts a move by how far from the alert it came. It halves at reach seconds.
func nearness(offset time.Duration, reach int64) float64 {
	x := offset.Seconds() / float64(reach)
	return 1 / (1 + x*x)
}

func (t *track) nearness(i int, alertAt time.Time) float64 {
	offset := time.Unix(t.Times[i], 0).Sub(alertAt)
	if offset > 0 {
		return nearness(offset, max(300, 4*t.step))
	}
	return nearness(offset, max(min(lookBack/2, (alertAt.Unix()-t.Times[0])/2), 3*t.step))
}

// ownOnset finds where the series leaves its usual level for the longest, and measures it there.
func (t *track) ownOnset() (int, shift) {
	at, best := 0, shift{}
	for _, way := range [...]struct{ sign, weight float64 }{{1, t.rise}, {-1, t.fall}} {
		if way.weight == 0 {
			continue
		}
		var peak float64
		for _, v := range t.Values[t.early:] {
			peak = max(peak, way.sign*(v-t.usual.level))
		}
		noise := t.noise(t.usual, way.sign > 0, t.usual.level+way.sign*peak)
		if peak <= 2*noise {
			continue
		}
		// The stretch with the most samples beyond the bar, less those within it.
		bar := max(2*noise, math.Sqrt(peak*noise)/2)
		var start, from, run, longest int
		for i := t.early; i < len(t.Values); i++ {
			if run <= 0 {
				from, run = i, 0
			}
			if run--; way.sign*(t.Values[i]-t.usual.level) > bar {
				run += 2
			}
			if run >= longest && run > 0 {
				start, longest = from, run
			}
		}
		if sh := t.measure(start, t.usual); sh.weight > best.weight {
			at, best = start, sh
		}
	}
	return at, best
}
