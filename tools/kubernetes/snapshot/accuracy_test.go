package snapshot_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"deputy/agent/rank"
	"deputy/internal/rig"
	"deputy/tools/kubernetes/snapshot"
	"deputy/tools/recording"
)

func TestRecordedFaults(t *testing.T) {
	cases, _ := filepath.Glob(filepath.Join(rig.Shared(t, "data"), "k8s-*", "*", "truth.json"))
	if len(cases) == 0 {
		rig.Skip(t, "no k8s-* cases; docs/development.md lists the public data")
	}
	right := 0
	for _, path := range cases {
		var truth struct{ Service, Fault string }
		text, err := os.ReadFile(path)
		must(t, err)
		must(t, json.Unmarshal(text, &truth))
		r, err := recording.Open(filepath.Dir(path))
		must(t, err)
		file, err := recording.OpenFile(filepath.Dir(path), "kubernetes.json")
		must(t, err)
		s, err := snapshot.Read(file, r.AlertAt)
		must(t, err)
		file.Close()
		s.Logs = r.Observation.Logs
		seen := s.Observe(r.AlertAt.Add(-time.Hour))
		r.Observation.Add(seen)
		suspects := rank.Rank(rank.Input{Observation: r.Observation, AlertAt: r.AlertAt}).Suspects
		if len(suspects) > 0 && suspects[0].Service == truth.Service {
			right++
		} else {
			t.Logf("missed %s: %+v", path, truth)
		}
		if os.Getenv("DUMP") != "" {
			for _, f := range seen.Findings {
				t.Logf("@@ %s\t%v\t%s\t%.2f\t%s\t%s\t%s", truth.Fault, f.Service == truth.Service, f.Service, f.Weight, f.Fault, f.Detail, path)
			}
		}
	}
	t.Logf("top-1: %d of %d", right, len(cases))
	if float64(right) < 0.95*float64(len(cases)) {
		t.Error("top-1 is under 0.95")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
