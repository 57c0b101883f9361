package logs

import (
	"bytes"
	"encoding/csv"
	"os"
	"slices"
	"testing"

	"deputy/internal/rig"
)

var systems = []string{"Android", "BGL", "HDFS", "Mac", "OpenSSH", "Proxifier", "Spark", "Zookeeper"}

func loghub(t testing.TB, system, suffix string) []byte {
	t.Helper()
	data, err := os.ReadFile(rig.Shared(t, "data", "loghub", system, system+"_2k.log"+suffix))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// groupingAccuracy is the share of lines whose pattern has exactly the lines of their true group.
func groupingAccuracy(t testing.TB, system string) float64 {
	t.Helper()
	rows, err := csv.NewReader(bytes.NewReader(loghub(t, system, "_structured.csv"))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	event, truth := slices.Index(rows[0], "EventId"), map[string][]int{}
	for n, row := range rows {
		truth[row[event]] = append(truth[row[event]], n)
	}
	patterns, err := Read(bytes.NewReader(loghub(t, system, "")))
	if err != nil {
		t.Fatal(err)
	}
	right := 0
	for _, p := range patterns {
		if slices.Equal(p.Lines, truth[rows[p.Lines[0]][event]]) {
			right += len(p.Lines)
		}
	}
	return float64(right) / float64(len(rows)-1)
}

func TestGroupingAccuracyHolds(t *testing.T) {
	var mean float64
	for _, system := range systems {
		accuracy := groupingAccuracy(t, system)
		t.Logf("%-10s %.3f", system, accuracy)
		mean += accuracy / float64(len(systems))
	}
	if t.Logf("mean       %.3f", mean); mean < 0.85 {
		t.Errorf("the mean is %.3f, under 0.85", mean)
	}
}

func BenchmarkRead(b *testing.B) {
	var all []byte
	for _, system := range systems {
		all = append(append(all, bytes.TrimSpace(loghub(b, system, ""))...), '\n')
	}
	b.SetBytes(int64(len(all)))
	start := rig.CPUTime()
	for b.Loop() {
		if _, err := Read(bytes.NewReader(all)); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*bytes.Count(all, []byte("\n")))/(rig.CPUTime()-start).Seconds(), "lines/cpu-s")
}
