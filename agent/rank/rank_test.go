package rank

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"deputy/internal/incident"
)

var (
	onsetAt = time.Date(2026, 3, 1, 3, 2, 0, 0, time.UTC)
	alertAt = onsetAt.Add(4 * time.Minute)
)

// A shop is web calling cart and search, and cart calling db, well for 40 minutes until a test breaks it.
type shop struct{ Input }

func newShop(alerted ...string) *shop {
	s := &shop{Input{AlertAt: alertAt, Alerted: alerted}}
	s.Observation.Edges = []incident.Edge{{Caller: "web", Callee: "cart"}, {Caller: "web", Callee: "search"}, {Caller: "cart", Callee: "db"}}
	random := rand.New(rand.NewPCG(1, 2))
	for _, service := range []string{"web", "cart", "search", "db"} {
		for i, metric := range []string{"error_ratio", "latency_seconds p95", "cpu", "memory_bytes", "requests rate"} {
			series := incident.Series{Service: service, Metric: metric}
			for at := alertAt.Add(-40 * time.Minute); !at.After(alertAt); at = at.Add(15 * time.Second) {
				series.Times = append(series.Times, at.Unix())
				series.Values = append(series.Values, []float64{0.002, 0.05, 0.3, 2e8, 40}[i]*(1+0.001*random.NormFloat64()))
			}
			s.Observation.Series = append(s.Observation.Series, series)
		}
		s.log(service, alertAt.Add(-40*time.Minute), "INFO served request 17")
	}
	return s
}

func (s *shop) shape(service, metric string, value func(sinceOnset time.Duration, was float64) float64) *shop {
	for _, series := range s.Observation.Series {
		for i, at := range series.Times {
			if series.Service == service && strings.HasPrefix(series.Metric, metric) {
				series.Values[i] = value(time.Unix(at, 0).Sub(onsetAt), series.Values[i])
			}
		}
	}
	return s
}

func (s *shop) step(service, metric string, to float64) *shop {
	return s.shape(service, metric, func(since time.Duration, was float64) float64 {
		if since < 0 {
			return was
		}
		return to
	})
}

func (s *shop) log(service string, from time.Time, text string) *shop {
	for at := from; at.Before(alertAt); at = at.Add(10 * time.Second) {
		s.Observation.Logs = append(s.Observation.Logs, incident.LogLine{At: at, Service: service, Text: text})
	}
	return s
}

func (s *shop) change(service, summary string, lead time.Duration) *shop {
	s.Observation.Changes = append(s.Observation.Changes, incident.Change{Service: service, Kind: incident.Deploy, Summary: summary, At: onsetAt.Add(-lead)})
	return s
}

func (s *shop) finding(f incident.Finding) *shop {
	s.Observation.Findings = append(s.Observation.Findings, f)
	return s
}

func failingCart() *shop { return newShop("web").step("cart", "error", 0.27).step("web", "error", 0.1) }

func TestStories(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	unmapped := newShop("web").step("web", "error", 0.3).step("cart", "error", 0.2).log("web", onsetAt, "ERROR call to cart failed")
	unmapped.Observation.Edges = nil
	for name, c := range map[string]struct {
		shop                *shop
		first, says, blames string
	}{
		"a sick dependency explains its caller": {failingCart(), "cart", "error rate rose from 0.2% to 27% at 03:02 UTC", ""},
		"a chain leads to its end":              {failingCart().step("db", "latency", 2), "db", "p95 latency rose from 50 ms to 2 s", ""},
		"a bystander that was always noisy": {failingCart().shape("search", "error", func(time.Duration, float64) float64 { return random.Float64() }).
			log("search", alertAt.Add(-40*time.Minute), "ERROR index is stale"), "cart", "error rate", ""},
		"a busy dependency that serves well": {newShop("cart").log("cart", onsetAt, "WARN denied a coupon").step("db", "cpu", 3), "cart", "coupon", ""},
		"a quiet fault, a noisy bystander":   {newShop("cart").log("cart", onsetAt, "WARN odd state").change("cart", "v42", time.Minute).step("search", "cpu", 9), "cart", "v42", "v42"},
		"a new error in the log":             {newShop().log("db", onsetAt, `{"level":"error","msg":"disk full"}`), "db", `new log pattern, 24 lines since 03:02 UTC: "error disk full"`, ""},
		"a log line stands in for the map":   {unmapped, "cart", "depend on it", ""},
		"a deploy just before":               {failingCart().change("cart", "v42", 2*time.Minute), "cart", `deploy "v42" came 2 min before the onset`, "v42"},
		"a deploy on a dependency":           {newShop("cart").step("cart", "error", 0.3).change("db", "v7", time.Minute), "db", "its caller cart", "v7"},
		"a deploy on a bystander":            {failingCart().change("search", "v9", 10*time.Second), "cart", "error rate", ""},
		"a deploy on the victim":             {failingCart().change("web", "v9", time.Minute), "cart", "error rate", ""},
		"a deploy on a well dependency too":  {failingCart().change("db", "v7", time.Minute).change("cart", "v42", 3*time.Minute), "cart", "v42", "v42"},
		"a deploy long before":               {failingCart().change("cart", "v41", 3*time.Hour), "cart", "error rate", ""},
		"a deploy after the onset":           {failingCart().change("cart", "v43", -time.Minute), "cart", "error rate", ""},
		"the nearer of two deploys":          {failingCart().change("cart", "v41", 9*time.Minute).change("cart", "v42", time.Minute), "cart", "v41", "v42"},
		"the deploy that the log echoes":     {failingCart().change("cart", "new coupon rules", 9*time.Minute).change("cart", "fix typo", time.Minute).log("cart", onsetAt, "ERROR bad coupon"), "cart", `mention "coupon"`, "new coupon rules"},
		"a service that stops reporting":     {newShop("web").step("web", "error", 0.3).step("cart", "", math.NaN()), "cart", "stopped reporting", ""},
		"a stated fault beats any series":    {failingCart().change("cart", "v42", time.Minute).finding(incident.Finding{Service: "search", Fault: "image pull fails", Weight: 0.9}), "search", "image pull fails", ""},
		"a slow leak, with no sudden move": {newShop("cart").step("cart", "latency", 1).shape("cart", "memory", func(since time.Duration, was float64) float64 {
			return was * (1 + (since+36*time.Minute).Minutes()/10)
		}), "cart", "memory rose", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := Rank(c.shop.Input)
			first, texts, blames := r.Suspects[0], "", ""
			for _, reason := range slices.Backward(first.Reasons) {
				if texts += reason.Text + "\n"; reason.Change != nil {
					blames = reason.Change.Summary
				}
			}
			if first.Service != c.first || !strings.Contains(texts, c.says) || blames != c.blames || r.Confidence == incident.NoConfidence {
				t.Errorf("got %s (%s), blaming %q:\n%s", first.Service, r.Confidence, blames, texts)
			}
		})
	}
}

func TestFindsTheOnsetOfALateAlert(t *testing.T) {
	r := Rank(failingCart().Input)
	if !r.Onset.Equal(onsetAt) || r.Confidence != incident.HighConfidence || r.Suspects[1].ExplainedBy != "cart" {
		t.Errorf("got %+v", r)
	}
}

func TestAbstains(t *testing.T) {
	for name, in := range map[string]Input{
		"nothing at all":                    {},
		"all is well":                       newShop("web").Input,
		"a harmless deploy":                 newShop("web").change("search", "v9", time.Minute).Input,
		"a false alarm just after a deploy": newShop("web").change("web", "v9", -2*time.Minute).Input,
		"one spike": newShop().shape("db", "latency", func(since time.Duration, was float64) float64 {
			if since == 0 {
				return 5
			}
			return was
		}).Input,
	} {
		if r := Rank(in); r.Confidence != incident.NoConfidence || !r.Onset.IsZero() {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestAFindingOutranksWhatItExplains(t *testing.T) {
	r := Rank(Input{AlertAt: alertAt, Observation: incident.Observation{Findings: []incident.Finding{
		{Service: "cart", Fault: "crashes", Weight: 0.9}, {Service: "db", Fault: "crashes", Weight: 0.95},
		{Service: "node-2", Fault: "not ready", Weight: 0.8, Explains: []string{"cart", "db"}},
	}}})
	if r.Suspects[0].Service != "node-2" || r.Suspects[1].ExplainedBy != "node-2" || r.Confidence != incident.HighConfidence {
		t.Errorf("got %+v", r)
	}
}

func TestMeaningOfNames(t *testing.T) {
	for name, want := range map[string]incident.Signal{
		"latency-90": incident.SignalLatency, "PodServerLatencyP95(s)": incident.SignalLatency, "rpc_seconds p95": incident.SignalLatency,
		"http_request_duration_seconds_count rate": incident.SignalTraffic, "workload": incident.SignalTraffic,
		`http_requests_total{code="503"}`: incident.SignalErrors, "http_requests error ratio": incident.SignalErrors, "up": incident.SignalErrors,
		"container_cpu_usage_seconds_total": incident.SignalCPU, "container_memory_working_set_bytes": incident.SignalMemory,
		"kube_pod_container_status_restarts_total": incident.SignalRestarts, "kafka_consumergroup_lag": incident.SignalBacklog,
		"socket": incident.SignalBacklog, "process_start_time_seconds": incident.SignalMetric,
	} {
		if got := meaningOf(name).signal; got != want {
			t.Errorf("%s means %s, want %s", name, got, want)
		}
	}
}

func TestDescribe(t *testing.T) {
	nan := math.NaN()
	for want, values := range map[string][]float64{
		"jobs_total: no samples":                                {nan, math.Inf(1)},
		"jobs_total: one sample, 4 at 03:06 UTC":                {nan, 4},
		"jobs_total: constant at 7":                             {7, 7, nan, 7},
		"jobs_total: constant at 1":                             {60, 120, 180, 240, 300, 360, 420, 60, 120, 180}, // a counter that was reset
		"jobs_total: steady around 10 (9 to 11), last 10":       {10, 11, 9, 10},
		"jobs_total rose from 5 to 50 at 03:04 UTC, last 50":    {5, 5, 5, 5, 5, 5, 50, 50, 50},
		"jobs_total: constant at 2; no samples since 03:02 UTC": {2, 2, nan, nan, nan, nan},
	} {
		s := incident.Series{Metric: "jobs_total", Values: values}
		for i := range values {
			s.Times = append(s.Times, alertAt.Unix()-60*int64(len(values)-1-i))
		}
		if got := Describe(s, alertAt); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnySeriesGiveAClearResult(t *testing.T) {
	service := rapid.SampledFrom([]string{"a", "b", "c"})
	value := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, 1, 100, -1, math.NaN(), math.Inf(1)}))
	rapid.Check(t, func(t *rapid.T) {
		in := Input{AlertAt: time.Unix(rapid.Int64Range(0, 400).Draw(t, "alert"), 0)}
		for range rapid.IntRange(0, 9).Draw(t, "series") {
			s := incident.Series{
				Service: service.Draw(t, "service"), Values: rapid.SliceOfN(value, 0, 30).Draw(t, "values"),
				Metric: rapid.SampledFrom([]string{"errors_total", "success", "p50 latency", "client latency", "cpu", "requests", ""}).Draw(t, "metric"),
			}
			for i := range s.Values {
				s.Times = append(s.Times, int64(10*i))
			}
			in.Observation.Series = append(in.Observation.Series, s)
			in.Observation.Edges = append(in.Observation.Edges, incident.Edge{Caller: s.Service, Callee: service.Draw(t, "callee")})
			if text := Describe(s, in.AlertAt); strings.Contains(text, "NaN") {
				t.Fatal(text)
			}
		}
		r := Rank(in)
		if _, err := json.Marshal(r); err != nil || strings.Contains(fmt.Sprint(r), "NaN") || !reflect.DeepEqual(r, Rank(in)) {
			t.Fatalf("got %+v and error %v, or another result the second time", r, err)
		}
	})
}

// Twenty minutes of noisy one-second samples under bare names, with no map and no alerted service.
func TestOneSecondSamplesWithNoMap(t *testing.T) {
	usual := map[string]float64{"cpu": 4, "mem": 2e8, "socket": 12, "workload": 30, "error": 0, "latency-50": 0.01, "latency-90": 0.03, "diskio": 0}
	for fault, added := range map[string]map[string]float64{
		"cpu":    {"b|cpu": 60, "b|latency-90": 0.1, "a|latency-90": 0.15},
		"memory": {"b|mem": 8e8, "b|cpu": 10, "a|latency-90": 0.05},
		"disk":   {"b|diskio": 1e9, "b|cpu": 5, "a|latency-90": 0.05},
		"delay":  {"b|latency-50": 0.4, "b|latency-90": 0.5, "a|latency-50": 0.4, "a|latency-90": 0.9},
	} {
		random := rand.New(rand.NewPCG(5, 6))
		in := Input{AlertAt: onsetAt}
		for _, service := range []string{"a", "b", "c", "d"} {
			for _, metric := range slices.Sorted(maps.Keys(usual)) {
				s, level := incident.Series{Service: service, Metric: metric}, usual[metric]
				if service == "a" {
					level *= 4 // the caller does more
				}
				for second := int64(-600); second < 600; second++ {
					if second == 5 {
						level += added[service+"|"+metric]
					}
					s.Times, s.Values = append(s.Times, onsetAt.Unix()+second), append(s.Values, level*math.Exp(0.15*random.NormFloat64()))
				}
				in.Observation.Series = append(in.Observation.Series, s)
			}
		}
		if r := Rank(in); r.Suspects[0].Service != "b" || r.Confidence == incident.NoConfidence || r.Onset.Sub(onsetAt).Abs() > 10*time.Second {
			t.Errorf("%s: got %+v", fault, r)
		}
	}
}

func TestNoiseThatNobodyFeelsDoesNotConfirmAnAlert(t *testing.T) {
	if r := Rank(newShop("web").step("db", "cpu", 3).log("db", onsetAt, "ERROR cannot flush spans").Input); r.Confidence != incident.NoConfidence {
		t.Errorf("a busy dependency is accused with %s confidence", r.Confidence)
	}
	if r := Rank(newShop("web").step("db", "cpu", 3).step("db", "latency", 0.1).Input); r.Confidence == incident.NoConfidence {
		t.Error("a dependency whose own answers feel its CPU is passed over")
	}
	if r := Rank(newShop("web").step("db", "latency", 5).Input); r.Confidence == incident.NoConfidence {
		t.Error("a dependency that is 100 times slower is passed over")
	}
}
