package recording

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"deputy/internal/incident"
	"deputy/internal/rig"
	"deputy/tools"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	if _, ok := files[caseFile]; !ok {
		files[caseFile] = `{"alert_time": 1767225600}`
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestMetricsAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean":          "time,a|cpu\n1767225540,0.5\n1767225600,2\n",
		"BOM and CRLF":   "\uFEFFTime,a|cpu\r\n1767225540,0.5\r\n1767225600,2",
		"semicolons":     "time;a|cpu\n1767225540;0,5\n1767225600;2\n",
		"a title":        "Export\n\ntime\ta|cpu\n1767225540\t0.5\n\t\n1767225600\t2\n",
		"dates, any way": "time, a|cpu,\n2026-01-01 00:00:00, 2,\n2026-01-01T00:59:00+01:00, 0.5,\n",
		"time last, CR":  "a|cpu;time\r0.5;1767225540\r2;1767225600\r",
		"milliseconds":   "time,a|cpu\n1767225540000,0.5\n1767225600000,2\n",
	} {
		r, err := Open(folder(t, map[string]string{metricsFile: text}))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if s := r.Observation.Series; len(s) != 1 || s[0].Metric != "cpu" || !slices.Equal(s[0].Times, []int64{1767225540, 1767225600}) || !slices.Equal(s[0].Values, []float64{0.5, 2}) {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}

func TestAServiceIsOneInAnySpelling(t *testing.T) {
	r, err := Open(folder(t, map[string]string{
		caseFile: `{"alert_time": 9, "alert_service": " CART "}`, metricsFile: "time,Cart|cpu\n", logsFile: `{"time": 1, "service": "DB", "line": "x"}`,
		topologyFile: `{"edges": [{"caller": "cart", "callee": "db"}]}`,
	}))
	if err != nil {
		t.Fatal(err)
	}
	if o := r.Observation; r.Alerted[0] != "Cart" || o.Edges[0].Caller != "Cart" || o.Logs[0].Service != "db" || o.Gaps[0].Reason != "metrics.csv has no samples" {
		t.Errorf("got %+v", r)
	}
}

func TestErrorsNameFileAndLine(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"holds no evidence":                    {},
		"has no alert_time":                    {caseFile: "{}"},
		"case.json: line 2":                    {caseFile: "{\n,}"},
		"metrics.csv: line 1: expected":        {metricsFile: ""},
		"metrics.csv: line 1: column 2":        {metricsFile: "time,cpu\n"},
		`metrics.csv: line 3: a|cpu is "high"`: {metricsFile: "time,a|cpu\n1,1\n2,high\n"},
		"metrics.csv: line 2: the row has 2":   {metricsFile: "time,a|cpu,b|cpu\n1,1"},
		"metrics.csv: line 3: it has the same": {metricsFile: "time,a|cpu\n1,1\n1,2"},
		`line 2: "01/02/2026" is not a time`:   {metricsFile: "time,a|cpu\n01/02/2026,1"},
		"metrics.csv.gz is not a gzip file":    {metricsFile + ".gz": "time,a|cpu\n1,1"},
		"logs.jsonl: line 2: it is not valid":  {logsFile: "\n{"},
		"logs.jsonl: line 1: it needs":         {logsFile: `{"time":1}`},
		"changes.json: change 1 needs":         {changesFile: `[{"service":"a"}]`},
	} {
		if _, err := Open(folder(t, files)); incident.CodeOf(err) != incident.CodeInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWriteReadsBackWhole(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		text, at := rapid.String().Draw(t, "text"), time.Unix(1767225600, rapid.Int64Range(0, 1e9-1).Draw(t, "nanos")).UTC()
		origin := incident.Origin{Source: "s", Query: text}
		o := incident.Observation{
			Series:   []incident.Series{{Service: "a|" + text, Metric: text, Times: []int64{5}, Values: []float64{rapid.Float64Range(-math.MaxFloat64, math.MaxFloat64).Draw(t, "value")}, Origin: origin}},
			Logs:     []incident.LogLine{{At: at, Service: "a", Text: text, Origin: &origin}},
			Changes:  []incident.Change{{Service: "a", Summary: text, At: at}},
			Edges:    []incident.Edge{{Caller: "a", Callee: "b"}},
			Findings: []incident.Finding{{Service: "a", Detail: text, Weight: 0.9, Since: at}},
			Gaps:     []incident.Gap{{Source: "s", Reason: text}},
		}
		dir, _ := os.MkdirTemp(root, "")
		if err := Write(dir, o, at, []string{"a", "b"}); err != nil {
			t.Fatal(err)
		}
		if r, err := Open(dir); err != nil || !reflect.DeepEqual(*r, Recording{Observation: o, AlertAt: at, Alerted: []string{"a", "b"}}) {
			t.Fatalf("got %+v and error %v", r, err)
		}
		if err := Write(dir, o, at, nil); incident.CodeOf(err) != incident.CodeConflict {
			t.Fatalf("writing over a recording gave %v", err)
		}
	})
}

func TestSearchAndProbe(t *testing.T) {
	r, err := Open(folder(t, map[string]string{
		metricsFile: "time,a|CPU,a|mem,b|cpu\n1,1,2,3",
		logsFile:    `{"time":2,"service":"a","line":"Boom 2"}` + "\n" + `{"time":1,"service":"a","line":"boom 1"}`,
	}))
	if err != nil {
		t.Fatal(err)
	}
	if series, _ := r.Probe(t.Context(), tools.Scope{}, "a", "cpu"); len(series) != 1 || series[0].Values[0] != 1 {
		t.Errorf("got %+v", series)
	}
	if lines, cut, _ := r.Search(t.Context(), tools.Scope{}, "a", "BOOM", 1); !cut || len(lines) != 1 || lines[0].Text != "Boom 2" {
		t.Errorf("got %+v and cut %v", lines, cut)
	}
}

func BenchmarkOpen(b *testing.B) {
	for _, set := range []string{"petshop", "nezha-trainticket", "k8s-boutique"} {
		dirs, _ := filepath.Glob(filepath.Join(rig.Shared(b, "data", set), "*"))
		b.Run(set, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if _, err := Open(dirs[i%len(dirs)]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
