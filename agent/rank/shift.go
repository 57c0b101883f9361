package rank

import (
	"math"
	"slices"
)

// A shift is how far a series moved at some moment, and stayed.
type shift struct {
	from, to float64
	at       int64 // the first sample that is nearer the new level than the old
	// size counts the move in units of the series' ordinary wandering.
	size    float64
	weight  float64
	gradual bool // it has been going on since the first sample
}

func (s shift) rose() bool { return s.to > s.from }

// progress is 0 for a value at the old level, and 1 for one at the new.
func (s shift) progress(v float64) float64 { return (v - s.from) / (s.to - s.from) }

// noise is how far the series wanders from its level in one direction when all is well.
func (t *track) noise(n norm, up bool, to float64) float64 {
	spread := n.below
	if up {
		spread = n.above
	}
	// An idle service that doubles next to nothing has not moved, by the measure of its peers.
	noise := max(spread, t.floor*math.Abs(n.level), 0.8*t.floor*t.peerLevel)
	if t.family == errorFamily && up && t.ratio {
		noise = max(noise, 0.003*t.whole(to))
	}
	if noise == 0 || n.level == 0 && n.above == 0 && t.peerLevel == 0 && !t.ratio {
		// Flat at zero, with nothing to give a scale: any lasting value is a clear move.
		if t.family == errorFamily || t.family == restartFamily {
			return math.Abs(to) / 30
		}
		return math.Abs(to) / 8
	}
	return noise
}

// whole is the value that stands for 100% in a ratio that reaches v.
func (t *track) whole(v float64) float64 {
	if t.unit == percent || v > 1.001 {
		return 100
	}
	return 1
}

// measure compares the samples from position i on with those before it, whose norm is n.
func (t *track) measure(i int, n norm) shift {
	if i <= 0 || i >= len(t.Values) {
		return shift{}
	}
	var buffer [maxSamples]float64
	after := sorted(t.Values[i:], &buffer)
	// A level counts when a quarter of the samples reach it, so that a spike does not.
	k := int(0.75 * float64(len(after)-1))
	// What had moved already before the moment is no news.
	lately := t.Values[max(0, i-int(max(2, 60/t.step))):i]
	var best shift
	for _, way := range [...]struct{ sign, to, was, weight float64 }{
		{1, after[k], max(n.level, slices.Min(lately)), t.rise},
		{-1, after[len(after)-1-k], min(n.level, slices.Max(lately)), t.fall},
	} {
		moved := way.sign * (way.to - way.was)
		if moved <= 0 || way.weight == 0 {
			continue
		}
		s := shift{from: n.level, to: way.to}
		s.size = moved / max(t.noise(n, way.sign > 0, way.to), t.floor*math.Abs(way.was))
		s.weight = way.weight * strength(s.size)
		if len(after) == 1 {
			s.weight *= 0.6
		}
		if t.reachedBefore(i, s) {
			s.weight *= 0.25
		}
		if s.weight > best.weight {
			best = s
		}
	}
	for j := i; best.weight > 0 && best.at == 0; j++ {
		if best.progress(t.Values[j]) >= 0.25 {
			best.at = t.Times[j]
		}
	}
	return best
}

// reachedBefore reports whether the series had gone most of this far well before position i, and come back.
func (t *track) reachedBefore(i int, s shift) bool {
	times := 0
	for _, v := range t.Values[:max(0, i-int(max(2, 30/t.step)))] {
		if s.progress(v) >= 0.6 {
			times++
		}
	}
	return times > i/50
}

// strength maps a size to 0..1. It keeps growing, slowly, so that the larger of two clear moves still leads.
func strength(size float64) float64 {
	x := math.Log1p(size*size/4) / 2
	return math.Tanh(x / 2.5)
}
