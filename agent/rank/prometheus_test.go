package rank

import (
	"testing"
	"time"

	"deputy/internal/remote"
	"deputy/internal/rig/promtest"
	"deputy/tools"
	"deputy/tools/prometheus"
)

func TestRecordedIncidentsThroughRealPrometheus(t *testing.T) {
	tried := map[string]bool{}
	for _, c := range labelledCases(t) {
		// One case of each set, among those that the recording itself gets right.
		if r := Rank(c.Input); tried[c.set] || c.place(r) != 1 || r.Suspects[0].Reasons[0].Metric == "" {
			continue
		}
		tried[c.set] = true
		t.Run(c.set, func(t *testing.T) {
			t.Parallel()
			now := time.Now().Truncate(time.Second)
			history, alertAt := promtest.FromObservation(c.Observation, c.AlertAt, now)
			source, err := prometheus.New(prometheus.Config{Endpoint: remote.Endpoint{URL: promtest.Start(t, promtest.Options{History: history}).URL}})
			if err != nil {
				t.Fatal(err)
			}
			start := time.Now()
			o, err := source.Sweep(t.Context(), tools.Scope{Services: c.Alerted, From: alertAt.Add(-time.Hour), AlertAt: alertAt, To: now})
			t.Logf("swept %d series in %v", len(o.Series), time.Since(start))
			if r := Rank(Input{o, alertAt, c.Alerted}); err != nil || c.place(r) != 1 {
				t.Errorf("%s is in place %d, with gaps %v and error %v", c.Service, c.place(r), o.Gaps, err)
			}
		})
	}
}
