package rank

import (
	"math"
	"slices"
	"time"

	"deputy/internal/incident"
)

// A track is a series made ready to measure: it has no missing samples, and is no running total.
type track struct {
	incident.Series
	meaning
	step int64 // the usual seconds between samples
	// early is how many samples come before the time in which an onset is looked for.
	early int
	usual norm // of the early samples
	// peerLevel is the metric's usual level among all services.
	peerLevel float64
	own       shift // at the series' own onset
}

// lookBack is how late an alert may fire after the onset.
const lookBack = 20 * 60

func newTracks(series []incident.Series, alertAt time.Time) []*track {
	type peers struct {
		meaning
		levels []float64
	}
	byMetric := map[string]*peers{}
	born := map[string]int64{} // each service's first sample
	for _, s := range series {
		if i := slices.IndexFunc(s.Values, isNumber); i >= 0 && i < len(s.Times) {
			if first, ok := born[s.Service]; !ok || s.Times[i] < first {
				born[s.Service] = s.Times[i]
			}
		}
	}
	var tracks []*track
	for _, s := range series {
		p := byMetric[s.Metric]
		if p == nil {
			p = &peers{meaning: meaningOf(s.Metric)}
			byMetric[s.Metric] = p
		}
		if p.rise > 0 && (p.family == errorFamily && !p.ratio || p.family == diskFamily || p.family == restartFamily) {
			s.Values = zeroUntilFirst(s, born[s.Service])
		}
		if t := newTrack(s, p.meaning, alertAt.Unix()); len(t.Values) >= 2 {
			tracks = append(tracks, t)
			if t.usual.level != 0 {
				p.levels = append(p.levels, math.Abs(t.usual.level))
			}
		}
	}
	for _, p := range byMetric {
		slices.Sort(p.levels)
	}
	for _, t := range tracks {
		if levels := byMetric[t.Metric].levels; len(levels) >= 3 {
			t.peerLevel = quantile(levels, 0.5)
		}
	}
	return tracks
}

func isNumber(v float64) bool { return math.Abs(v) < 1e150 }

// zeroUntilFirst reads a count of rare events as 0 before its first sample, since exporters create it with the first event.
func zeroUntilFirst(s incident.Series, from int64) []float64 {
	start, _ := slices.BinarySearch(s.Times, from)
	first := slices.IndexFunc(s.Values, isNumber)
	if first < start+5 {
		return s.Values
	}
	values := slices.Clone(s.Values)
	clear(values[start:first])
	return values
}

func newTrack(s incident.Series, m meaning, alertAt int64) *track {
	t := &track{Series: s, meaning: m}
	n := min(len(s.Times), len(s.Values))
	t.Times, t.Values = s.Times[:n], s.Values[:n]
	// No request takes no time: a latency of 0 is an interval without traffic.
	missing := func(v float64) bool { return !isNumber(v) || v == 0 && m.family == latencyFamily }
	if slices.ContainsFunc(t.Values, missing) {
		t.Times, t.Values = make([]int64, 0, n), make([]float64, 0, n)
		for i, v := range s.Values[:n] {
			if !missing(v) {
				t.Times, t.Values = append(t.Times, s.Times[i]), append(t.Values, v)
			}
		}
	}
	if len(t.Values) < 2 {
		return t
	}
	if m.counter && isRunningTotal(t.Values) {
		t.toRate()
	}
	t.step = stepOf(s.Times[:n])
	before := t.index(alertAt)
	t.early = min(max(t.index(alertAt-max(lookBack, 3*t.step)), before/4, min(before-1, 4), 1), len(t.Values)-1)
	t.usual = normOf(t.Values[:t.early])
	return t
}

// index returns the position of the first sample at or after a time.
func (t *track) index(at int64) int {
	i, _ := slices.BinarySearch(t.Times, at)
	return i
}

func stepOf(times []int64) int64 {
	var buffer [9]int64
	steps := buffer[:0]
	for i := len(times) - 1; i > 0 && len(steps) < len(buffer); i-- {
		steps = append(steps, times[i]-times[i-1])
	}
	slices.Sort(steps)
	return max(1, steps[(len(steps)-1)/2])
}

// isRunningTotal reports whether values climb from the start, and fall only in a reset.
func isRunningTotal(values []float64) bool {
	climbs, resets := 0, 0
	for i := 1; i < len(values); i++ {
		switch {
		case values[i] < values[i-1]/2:
			resets++
		case values[i] < values[i-1]:
			return false
		case values[i] > values[i-1] && i <= len(values)/2:
			climbs++
		}
	}
	return climbs >= max(3, len(values)/20) && resets <= climbs/5
}

func (t *track) toRate() {
	rates := make([]float64, len(t.Values)-1)
	for i := range rates {
		grown := t.Values[i+1] - t.Values[i]
		if grown < 0 {
			grown = t.Values[i+1]
		}
		rates[i] = grown / float64(max(1, t.Times[i+1]-t.Times[i]))
	}
	t.Times, t.Values = t.Times[1:], rates
}

// A norm is a stretch of samples in three numbers, which a few outliers do not move.
type norm struct{ level, below, above float64 }

const maxSamples = 64

// sorted returns up to maxSamples of values, evenly spread, in ascending order.
func sorted(values []float64, buffer *[maxSamples]float64) []float64 {
	sample := buffer[:min(len(values), maxSamples)]
	for i := range sample {
		sample[i] = values[i*len(values)/len(sample)]
	}
	slices.Sort(sample)
	return sample
}

func normOf(values []float64) norm {
	var buffer [maxSamples]float64
	s := sorted(values, &buffer)
	level := quantile(s, 0.5)
	// An earlier burst, many times the level, is no ordinary wandering. It must not hide the next.
	spread := func(far, near float64) float64 {
		return min(math.Abs(quantile(s, far)-level), 4*math.Abs(quantile(s, near)-level)+2*math.Abs(level))
	}
	return norm{level, spread(0.1, 0.25), spread(0.9, 0.75)}
}

func quantile(sorted []float64, q float64) float64 {
	at := q * float64(len(sorted)-1)
	i := int(at)
	return sorted[i] + (at-float64(i))*(sorted[min(i+1, len(sorted)-1)]-sorted[i])
}
