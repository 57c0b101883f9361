package promtest

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/internal/incident"
	"deputy/internal/rig"
)

// A Series is history to load.
type Series struct {
	Name   string  // with its labels: http_requests_total{service="cart"}
	Times  []int64 // unix seconds, ascending
	Values []float64
}

// Sampled makes a series with a sample every step, from one time up to another.
func Sampled(name string, from, to time.Time, step time.Duration, value func(at time.Time) float64) Series {
	s := Series{Name: name}
	for at := from; !at.After(to); at = at.Add(step) {
		s.Times, s.Values = append(s.Times, at.Unix()), append(s.Values, value(at))
	}
	return s
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// FromObservation turns the last two hours of an observation into history: each series a gauge
// with a service label, each edge a service-graph counter. It moves the clock so that the last
// sample is now, and returns the alert's time on that clock.
func FromObservation(o incident.Observation, alertAt, now time.Time) (history []Series, movedAlert time.Time) {
	var end int64
	for _, s := range o.Series {
		if len(s.Times) > 0 {
			end = max(end, s.Times[len(s.Times)-1])
		}
	}
	shift := now.Unix() - end
	for _, s := range o.Series {
		name := strings.Trim(notInName.ReplaceAllString(strings.ReplaceAll(s.Metric, "%", "percent"), "_"), "_")
		moved := Series{Name: fmt.Sprintf("%s{service=%q}", name, s.Service)}
		for i, at := range s.Times {
			if !math.IsNaN(s.Values[i]) && at > end-2*60*60 {
				moved.Times, moved.Values = append(moved.Times, at+shift), append(moved.Values, s.Values[i])
			}
		}
		history = append(history, moved)
	}
	for _, e := range o.Edges {
		name := fmt.Sprintf("traces_service_graph_request_total{client=%q,server=%q}", e.Caller, e.Callee)
		history = append(history, Series{name, []int64{now.Unix()}, []float64{1}})
	}
	return history, alertAt.Add(time.Duration(shift) * time.Second)
}

func load(t testing.TB, history []Series, dir string) {
	t.Helper()
	var text bytes.Buffer
	for _, s := range slices.SortedStableFunc(slices.Values(history), func(a, b Series) int { return strings.Compare(a.Name, b.Name) }) {
		for i, at := range s.Times {
			fmt.Fprintf(&text, "%s %g %d\n", s.Name, s.Values[i], at)
		}
	}
	text.WriteString("# EOF\n")
	file := filepath.Join(dir, "history.txt")
	if err := os.WriteFile(file, text.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool := exec.Command(rig.Program(t, "prometheus", "promtool"), "tsdb", "create-blocks-from", "openmetrics", file, filepath.Join(dir, "data"))
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v\n%s", err, out)
	}
}
