package snapshot_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"deputy/agent/rank"
	"deputy/internal/incident"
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
		// Every cluster is well but for its one fault, so nothing else may be called a cause.
		for _, f := range seen.Findings {
			if f.Weight >= 0.5 && f.Service != truth.Service && !slices.ContainsFunc(seen.Findings, func(cause incident.Finding) bool { return slices.Contains(cause.Explains, f.Service) }) {
				t.Errorf("%s: a false alarm: %+v", path, f)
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
