package chart

import (
	"bytes"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/internal/incident"
)

const began = 1799117400

func series(metric string, value func(i int) float64) incident.Series {
	s := incident.Series{Service: "checkout", Metric: metric}
	for i := range 120 {
		s.Times, s.Values = append(s.Times, began+int64(i)*15), append(s.Values, value(i))
	}
	return s
}

func outage() Chart {
	return Chart{Title: "INC-42 checkout is failing", Series: []incident.Series{
		series("error_ratio", func(i int) float64 { return 0.01 + 0.3*float64(i/60*(1-i/100)) }),
		series("latency_seconds", func(i int) float64 { return math.Sqrt(math.Abs(float64(i-30))-5) / 12 }),
	}, Marks: []Mark{{time.Unix(began+900, 0), "Errors began", Onset}, {time.Unix(began+880, 0), "Deploy v42", Change}, {time.Unix(began+1490, 0), "Rollback", Action}}}
}

// With -artifacts, the pictures are kept to be looked at.
func TestEveryChartIsAPicture(t *testing.T) {
	long := strings.Repeat("a_very_long_name_", 20)
	for name, c := range map[string]Chart{"outage": outage(), "empty": {}, "odd": {
		Title: long, Marks: slices.Repeat([]Mark{{time.Unix(began+1780, 0), long, Change}}, 30),
		Series: []incident.Series{series(long+"bytes", func(int) float64 { return 5e8 }), series("nan", func(int) float64 { return math.NaN() }), {Times: []int64{began}, Values: []float64{-3, 1}}, {}},
	}} {
		data, err := PNG(c)
		if size, bad := png.DecodeConfig(bytes.NewReader(data)); err != nil || bad != nil || size.Width != width {
			t.Fatalf("%s: %v, %v, %+v", name, err, bad, size)
		}
		if err := os.WriteFile(filepath.Join(t.ArtifactDir(), name+".png"), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestGapsAreNotBridged(t *testing.T) {
	got := runs(incident.Series{Times: []int64{0, 1, 2, 3, 4, 60}, Values: []float64{1, 1, math.NaN(), 1, 1, 1}})
	if want := [][2]int{{0, 2}, {3, 5}, {5, 6}}; !slices.Equal(got, want) {
		t.Fatalf("runs %v, want %v", got, want)
	}
}

func BenchmarkPNG(b *testing.B) {
	for c := outage(); b.Loop(); {
		if _, err := PNG(c); err != nil {
			b.Fatal(err)
		}
	}
}
