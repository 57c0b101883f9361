package rank

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"deputy/internal/incident"
	"deputy/internal/rig"
	"deputy/tools/recording"
)

var sets = []string{"cloudops-boutique", "cloudops-trainticket", "nezha-boutique", "nezha-trainticket", "petshop"}

// A labelled case is a public recording with its answer.
type labelled struct {
	Input
	set, id string
	Service string `json:"service"`
	Fault   string `json:"fault"`
	Step    int64  `json:"step_seconds"`
	// Spliced is where data from another time was joined on.
	Spliced float64 `json:"metrics_spliced_at"`
}

var loaded struct {
	sync.Mutex
	cases []labelled
}

func labelledCases(t testing.TB) []labelled {
	t.Helper()
	loaded.Lock()
	defer loaded.Unlock()
	if loaded.cases != nil {
		return loaded.cases
	}
	var cases []labelled
	for _, set := range sets {
		dirs, _ := filepath.Glob(filepath.Join(rig.Shared(t, "data", set), "*"))
		for _, dir := range dirs {
			r, err := recording.Open(dir)
			if err != nil {
				t.Fatal(err)
			}
			c := labelled{Input: Input{r.Observation, r.AlertAt, r.Alerted}, set: set, id: filepath.Base(dir)}
			for _, name := range []string{"case.json", "truth.json"} {
				data, err := os.ReadFile(filepath.Join(dir, name))
				if err != nil || json.Unmarshal(data, &c) != nil {
					t.Fatalf("cannot read %s of %s: %v", name, dir, err)
				}
			}
			cases = append(cases, c)
		}
	}
	loaded.cases = cases
	return cases
}

func (c labelled) late(samples int64) Input {
	in := c.Input
	in.AlertAt = in.AlertAt.Add(time.Duration(samples*c.Step) * time.Second)
	return in
}

// atEntry names as alerted the service that takes the users' requests: of those with no caller, the one that calls most.
func (c labelled) atEntry() labelled {
	e := newEstate(Input{Observation: incident.Observation{Edges: c.Observation.Edges}})
	entries := slices.DeleteFunc(e.services, func(s *service) bool { return len(s.callers) > 0 })
	c.Alerted = []string{slices.MaxFunc(entries, func(a, b *service) int { return len(a.callees) - len(b.callees) }).name}
	return c
}

func (c labelled) unmapped() labelled {
	c.Observation.Edges = nil
	return c
}

// quiet keeps only what came before the fault, and raises a false alert in it:
// as many samples from its end as the real one has, but at most a third of them.
func (c labelled) quiet() Input {
	end := c.AlertAt.Unix() - 15 // some faults began a few seconds before their recorded alert
	times := c.Observation.Series[0].Times
	n, _ := slices.BinarySearch(times, end)
	after := max(1, min(len(times)-n, n/3))
	if c.Spliced > 0 && int64(c.Spliced) <= times[n-1] && int64(c.Spliced) > times[n-after-1] {
		end = int64(c.Spliced) // a joint in the last samples is a real shift, though no fault
		n, _ = slices.BinarySearch(times, end)
	}
	in := Input{Observation: incident.Observation{Edges: c.Observation.Edges}, AlertAt: time.Unix(times[n-after], 0), Alerted: c.Alerted}
	for _, s := range c.Observation.Series {
		s.Times, s.Values = s.Times[:n], s.Values[:n]
		in.Observation.Series = append(in.Observation.Series, s)
	}
	for _, l := range c.Observation.Logs {
		if l.At.Unix() < end {
			in.Observation.Logs = append(in.Observation.Logs, l)
		}
	}
	return in
}

// place returns the guilty service's position from 1, or a large number.
func (c labelled) place(r incident.Ranking) int {
	if i := slices.IndexFunc(r.Suspects, func(s incident.Suspect) bool { return s.Service == c.Service }); i >= 0 {
		return i + 1
	}
	return math.MaxInt16
}
