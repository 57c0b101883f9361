package prometheus

import (
	"fmt"
	"testing"
	"time"

	"deputy/internal/remote"
	"deputy/internal/rig"
	"deputy/internal/rig/promtest"
	"deputy/tools"
)

// BenchmarkSweep gives Deputy's own CPU time for a sweep of a real Prometheus, as the estate grows.
func BenchmarkSweep(b *testing.B) {
	for _, size := range []struct{ services, metrics int }{{30, 12}, {300, 12}, {30, 120}} {
		b.Run(fmt.Sprintf("%d-services-%d-metrics", size.services, size.metrics), func(b *testing.B) {
			now := time.Now().Truncate(time.Second)
			var times []int64
			var values []float64
			for i := range int64(90) {
				times, values = append(times, now.Unix()-30*(89-i)), append(values, float64(100+i%7))
			}
			var history []promtest.Series
			for s := range size.services {
				for m := range size.metrics {
					history = append(history, promtest.Series{Name: fmt.Sprintf(`gauge%d{service="s%d"}`, m, s), Times: times, Values: values})
				}
			}
			source, err := New(Config{Endpoint: remote.Endpoint{URL: promtest.Start(b, promtest.Options{History: history}).URL}})
			if err != nil {
				b.Fatal(err)
			}
			start := rig.CPUTime()
			for b.Loop() {
				o, err := source.Sweep(b.Context(), tools.Scope{Services: []string{"s0"}, To: now})
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(len(o.Series)), "series")
			}
			b.ReportMetric((rig.CPUTime()-start).Seconds()*1000/float64(b.N), "cpu-ms/sweep")
		})
	}
}
