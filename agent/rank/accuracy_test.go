package rank

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"deputy/internal/incident"
	"deputy/internal/rig"
)

func share(cases []labelled, holds func(labelled) bool) float64 {
	n := 0
	for _, c := range cases {
		if holds(c) {
			n++
		}
	}
	return float64(n) / float64(len(cases))
}

// top returns the shares of cases whose guilty service comes first, and in the first three.
func top(cases []labelled, rank func(labelled) incident.Ranking) (first, three float64) {
	for _, c := range cases {
		place := c.place(rank(c))
		if place == 1 {
			first++
		}
		if place <= 3 {
			three++
		}
	}
	return first / float64(len(cases)), three / float64(len(cases))
}

func asRecorded(c labelled) incident.Ranking { return Rank(c.Input) }

func figures(cases []labelled) map[string]float64 {
	f := map[string]float64{}
	f["top1"], f["top3"] = top(cases, asRecorded)
	f["late1-top1"], f["late1-top3"] = top(cases, func(c labelled) incident.Ranking { return Rank(c.late(1)) })
	f["late2-top1"], f["late2-top3"] = top(cases, func(c labelled) incident.Ranking { return Rank(c.late(2)) })
	f["entry-top1"], _ = top(cases, func(c labelled) incident.Ranking { return Rank(c.atEntry().Input) })
	f["quiet-confident"] = share(cases, func(c labelled) bool {
		said := Rank(c.quiet()).Confidence
		return said == incident.HighConfidence || said == incident.MediumConfidence
	})
	high := slices.DeleteFunc(slices.Clone(cases), func(c labelled) bool { return asRecorded(c).Confidence != incident.HighConfidence })
	f["high-said"] = float64(len(high)) / float64(len(cases))
	f["high-right"], _ = top(high, asRecorded)
	return f
}

func TestAccuracyHolds(t *testing.T) {
	f := figures(labelledCases(t))
	for name, floor := range map[string]float64{
		"top1": 0.75, "top3": 0.88, "high-said": 0.4, "high-right": 0.9, "entry-top1": f["top1"] - 0.01,
		"late1-top1": f["top1"] - 0.05, "late2-top1": f["top1"] - 0.05, "late1-top3": f["top3"] - 0.05, "late2-top3": f["top3"] - 0.05,
	} {
		if f[name] < floor {
			t.Errorf("%s is %.3f, under %.3f", name, f[name], floor)
		}
	}
	if f["quiet-confident"] > 0.05 {
		t.Errorf("confident on %.3f of the quiet stretches, over 0.05", f["quiet-confident"])
	}
}

func only(cases []labelled, set string, keep bool) []labelled {
	return slices.DeleteFunc(slices.Clone(cases), func(c labelled) bool { return (c.set == set) != keep })
}

func BenchmarkAccuracy(b *testing.B) {
	all := labelledCases(b)
	report := func(name string, cases []labelled, rank func(labelled) incident.Ranking) {
		b.Run(name, func(b *testing.B) {
			first, three := top(cases, rank)
			b.ReportMetric(first, "top1")
			b.ReportMetric(three, "top3")
		})
	}
	b.Run("all", func(b *testing.B) {
		for name, v := range figures(all) {
			b.ReportMetric(v, name)
		}
	})
	report("n-sigma", all, nSigma)
	report("entry-alerted", all, func(c labelled) incident.Ranking { return Rank(c.atEntry().Input) })
	report("no-topology", all, func(c labelled) incident.Ranking { return Rank(c.unmapped().Input) })
	report("alert-at-last-sample", all, func(c labelled) incident.Ranking {
		c.AlertAt = time.Unix(slices.Max(c.Observation.Series[0].Times), 0)
		return Rank(c.Input)
	})
	chosen := map[string]tuning{}
	for _, set := range sets {
		report(set, only(all, set, true), asRecorded)
		report(set+"-n-sigma", only(all, set, true), nSigma)
		chosen[set] = bestTuning(only(all, set, false))
	}
	report("one-set-left-out", all, func(c labelled) incident.Ranking { return chosen[c.set].rank(c.Input) })
	report("no-topology-one-set-left-out", all, func(c labelled) incident.Ranking { return chosen[c.set].rank(c.unmapped().Input) })
}

func bestTuning(cases []labelled) (best tuning) {
	var most float64
	consider := func(t tuning, cases []labelled) {
		if first, three := top(cases, func(c labelled) incident.Ranking { return t.rank(c.Input) }); first+three > most {
			best, most = t, first+three
		}
	}
	for _, excuse := range []float64{0.5, 0.75} {
		for _, busiest := range []float64{1, 1.6} {
			for _, centrality := range []float64{0, 0.7} {
				consider(tuning{excuse, busiest, centrality, 0}, cases)
			}
		}
	}
	most = 0
	var unmapped []labelled
	for _, c := range cases {
		unmapped = append(unmapped, c.unmapped())
	}
	for _, slowest := range []float64{0, 0.5, 1} {
		consider(tuning{best.excuse, best.busiest, best.centrality, slowest}, unmapped)
	}
	return best
}

// nSigma is the baseline: each service's largest distance from a series' mean before the alert, in standard deviations.
func nSigma(c labelled) incident.Ranking {
	scores := map[string]float64{}
	for _, s := range c.Observation.Series {
		split, _ := slices.BinarySearch(s.Times, c.AlertAt.Unix())
		before := slices.DeleteFunc(slices.Clone(s.Values[:split]), math.IsNaN)
		var mean, variance float64
		for _, v := range before {
			mean += v / float64(len(before))
		}
		for _, v := range before {
			variance += (v - mean) * (v - mean) / float64(len(before))
		}
		for _, v := range s.Values[split:] {
			if z := math.Abs(v-mean) / math.Sqrt(variance); z > scores[s.Service] && variance > 1e-20*mean*mean {
				scores[s.Service] = z
			}
		}
	}
	var r incident.Ranking
	for _, name := range slices.SortedFunc(maps.Keys(scores), func(a, b string) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a, b)) }) {
		r.Suspects = append(r.Suspects, incident.Suspect{Service: name})
	}
	return r
}

func BenchmarkRank(b *testing.B) {
	all := labelledCases(b)
	run := func(name string, cases []labelled) {
		b.Run(name, func(b *testing.B) {
			start := rig.CPUTime()
			for b.Loop() {
				top(cases, asRecorded)
			}
			b.ReportMetric((rig.CPUTime()-start).Seconds()*1000/float64(b.N*len(cases)), "cpu-ms/case")
		})
	}
	run("all", all)
	for _, set := range sets {
		run(set, only(all, set, true))
	}
}
