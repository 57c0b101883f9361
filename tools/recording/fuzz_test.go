package recording

import (
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/agent/rank"
	"deputy/internal/incident"
)

func FuzzWhatIsReadCanBeRanked(f *testing.F) {
	f.Add("time,a|cpu,b|errors\n1767225480,0.5,0\n1767225540,0.5,\n1767225600,2,1e300\n1767225660,2,-1\n",
		`{"time":1767225600,"service":"a","line":"error 1","origin":1}`, `[{"service":"a","at":"2026-01-01T00:00:00Z"}]`)
	f.Add("Title\n\"a|cpu\";Time\r\n0,5;2026-01-01 00:00:00\r\n", "", `{"changes":[]}`)
	f.Fuzz(func(t *testing.T, metrics, logs, changes string) {
		var o incident.Observation
		if series, err := readMetrics(strings.NewReader(metrics), nil); err == nil {
			o.Series = series
		}
		for _, s := range o.Series {
			if len(s.Times) != len(s.Values) || !slices.IsSorted(s.Times) || s.Service == "" {
				t.Fatalf("%+v", s)
			}
		}
		// After an error these are empty.
		o.Logs, _ = readLogs(strings.NewReader(logs), nil)
		o.Changes, _ = readChanges(strings.NewReader(changes))
		for _, suspect := range rank.Rank(rank.Input{Observation: o, AlertAt: time.Unix(1767225600, 0)}).Suspects {
			if !(suspect.Score >= 0 && suspect.Score < 1e9) {
				t.Errorf("%+v", suspect)
			}
		}
	})
}
