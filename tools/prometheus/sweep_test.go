package prometheus

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/internal/rig"
	"deputy/internal/rig/promtest"
	"deputy/tools"
)

func source(t *testing.T, url string, c Config) *Source {
	t.Helper()
	c.URL = url
	s, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// A past makes an hour of history that ends now.
type past struct {
	now    time.Time
	step   time.Duration
	series []promtest.Series
}

func newPast() *past { return &past{now: time.Now().Truncate(time.Second), step: 15 * time.Second} }

func (p *past) ago(d time.Duration) time.Time { return p.now.Add(-d) }

// gauge has one value until five minutes ago, and another since.
func (p *past) gauge(name string, before, after float64) {
	p.series = append(p.series, promtest.Sampled(name, p.ago(time.Hour), p.now, p.step, func(at time.Time) float64 {
		if at.After(p.ago(5 * time.Minute)) {
			return after
		}
		return before
	}))
}

// counter grows at one rate until five minutes ago, and at another since.
func (p *past) counter(name string, before, after float64) {
	p.gauge(name, before*p.step.Seconds(), after*p.step.Seconds())
	for values, i := p.series[len(p.series)-1].Values, 1; i < len(values); i++ {
		values[i] += values[i-1]
	}
}

// stop ends the newest series early.
func (p *past) stop(ago time.Duration) {
	s := &p.series[len(p.series)-1]
	n, _ := slices.BinarySearch(s.Times, p.ago(ago).Unix())
	s.Times, s.Values = s.Times[:n], s.Values[:n]
}

func lastValues(series []incident.Series) map[string]float64 {
	last := map[string]float64{}
	for _, s := range series {
		last[s.Service+"|"+s.Metric] = s.Values[len(s.Values)-1]
	}
	return last
}

const hostile = `we"ird.*\} or up{`

func TestSweepDiscoversAnEstate(t *testing.T) {
	t.Parallel()
	p := newPast()
	p.counter(`http_requests_total{service="cart",namespace="shop",code="200"}`, 10, 6)
	p.counter(`http_requests_total{service="cart",namespace="shop",code="503"}`, 0, 2)
	p.counter(`http_requests_total{service="cart",namespace="staging",code="503"}`, 50, 50)
	p.counter(`http_requests_total{service="web",namespace="shop",code="200"}`, 20, 20)
	p.counter(`rpc_seconds_bucket{app="pay",le="0.1"}`, 10, 0)
	p.counter(`rpc_seconds_bucket{app="pay",le="1.1"}`, 10, 10)
	p.counter(`rpc_seconds_bucket{app="pay",le="+Inf"}`, 10, 10)
	p.counter(`container_cpu_usage_seconds_total{job="kubelet",service="kubelet",pod="cart-7d9f8b6c5-x2x4z",container="app"}`, 0.1, 0.5)
	p.counter(`container_cpu_usage_seconds_total{job="kubelet",service="kubelet",pod="cart-7d9f8b6c5-x2x4z"}`, 0.1, 0.5)
	p.counter(`container_cpu_usage_seconds_total{job="kubelet",service="kubelet",pod="cart-db-0",container="app"}`, 0.2, 0.2)
	p.gauge(`kube_deployment_status_replicas_available{job="kube-state-metrics",deployment="cart"}`, 3, 1)
	p.gauge(fmt.Sprintf(`queue_depth{service=%q}`, hostile), 1, 7)
	p.gauge(`queue_depth{service="gone"}`, 1, 1)
	p.stop(8 * time.Minute)
	p.counter(`traces_service_graph_request_total{client="web",server="cart"}`, 1, 1)
	p.counter(`istio_requests_total{source_workload="cart",destination_workload="pay",reporter="source"}`, 4, 4)
	p.counter(`istio_requests_total{source_workload="cart",destination_workload="pay",reporter="destination"}`, 4, 4)
	p.counter(`response_total{deployment="pay",dst_deployment="bank"}`, 1, 1)
	p.step = 5 * time.Minute
	p.counter(`jobs_done_total{job="batch"}`, 2, 2)
	url := promtest.Start(t, promtest.Options{History: p.series}).URL
	s := source(t, url, Config{Endpoint: remote.Endpoint{LinkURL: "https://prom.example.com"}})
	scope := tools.Scope{Services: []string{"web", "ghost"}, Labels: map[string]string{"namespace": "shop"}, From: p.ago(time.Hour), AlertAt: p.now, To: p.now}

	o, err := s.Sweep(t.Context(), scope)
	if err != nil {
		t.Fatal(err)
	}
	got := lastValues(o.Series)
	for name, want := range map[string]float64{
		"cart|http_requests rate": 8, "cart|http_requests error ratio": 0.25, "web|http_requests error ratio": 0,
		"pay|rpc_seconds p50": 0.6, "pay|istio_requests rate": 4, "batch|jobs_done rate": 2,
		"cart|container_cpu_usage_seconds rate": 0.5, "cart-db|container_cpu_usage_seconds rate": 0.2,
		"cart|kube_deployment_status_replicas_available": 1, hostile + "|queue_depth": 7,
	} {
		if v, ok := got[name]; !ok || !(math.Abs(v-want) < 0.01) {
			t.Errorf("%s ends at %v (found: %v), want %v", name, v, ok, want)
		}
	}
	if v, ok := got["gone|queue_depth"]; !ok || !math.IsNaN(v) {
		t.Errorf("a series that stopped ends at %v (found: %v), want it found and ending in a missing sample", v, ok)
	}
	if want := []incident.Edge{{Caller: "cart", Callee: "pay"}, {Caller: "pay", Callee: "bank"}, {Caller: "web", Callee: "cart"}}; !slices.Equal(o.Edges, want) {
		t.Errorf("edges are %v, want %v", o.Edges, want)
	}
	if len(o.Gaps) != 1 || o.Gaps[0].Reason != "no metrics for ghost" {
		t.Errorf("gaps are %v, want only the service with no metrics", o.Gaps)
	}
	for _, series := range o.Series {
		if !slices.IsSorted(series.Times) || !strings.HasPrefix(series.Link, "https://prom.example.com/graph?") || isMonitoring(series.Service) {
			t.Errorf("%s|%s has times out of order, no link, or an exporter for a service", series.Service, series.Metric)
		}
	}

	t.Run("a bound keeps the neighbours and says so", func(t *testing.T) {
		o, err := source(t, url, Config{MaxServices: 2}).Sweep(t.Context(), scope)
		for _, series := range o.Series {
			if series.Service != "web" && series.Service != "cart" {
				t.Errorf("read %s", series.Service)
			}
		}
		if err != nil || len(o.Series) == 0 || !o.Gaps[0].Cut {
			t.Errorf("got %d series, gaps %v and error %v", len(o.Series), o.Gaps, err)
		}
	})
	t.Run("no services means all", func(t *testing.T) {
		all, err := s.Sweep(t.Context(), tools.Scope{Labels: scope.Labels, To: p.now})
		if err != nil || len(all.Series) != len(o.Series) {
			t.Errorf("got %d series and error %v, want %d", len(all.Series), err, len(o.Series))
		}
	})
	t.Run("probe", func(t *testing.T) {
		series, err := s.Probe(t.Context(), scope, "cart", "ERROR")
		if got := lastValues(series); err != nil || len(got) != 1 || got["cart|http_requests error ratio"] != 0.25 {
			t.Errorf("got %v and error %v", got, err)
		}
		if series, err := s.Probe(t.Context(), scope, ".*", ""); err != nil || len(series) != 0 {
			t.Errorf("a name that looks like a pattern gave %d series and error %v", len(series), err)
		}
	})
	t.Run("check", func(t *testing.T) {
		if err := s.Check(t.Context(), []string{"cart", "ghost"}); err == nil || !strings.HasPrefix(err.Error(), "no series names ghost;") {
			t.Errorf("got %v", err)
		}
	})
}

func TestSweepOfAServerThatJustStarted(t *testing.T) {
	t.Parallel()
	start := time.Now()
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "# TYPE served counter\nserved{service=\"cart\"} %f\n", 100*time.Since(start).Seconds())
	}))
	defer target.Close()
	alerts := make(chan string, 16)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { alerts <- r.Header.Get("Authorization") }))
	defer hook.Close()
	s := source(t, promtest.Start(t, promtest.Options{
		Targets: map[string]string{"shop": target.URL}, Rules: []promtest.Rule{{Alert: "Busy", Expr: "served > 0"}},
		Alertmanager: promtest.StartAlertmanager(t, hook.URL, "s3cret").URL,
	}).URL, Config{})

	rig.Eventually(t, "three samples of the counter's rate", func() bool {
		o, err := s.Sweep(t.Context(), tools.Scope{Services: []string{"cart"}})
		i := slices.IndexFunc(o.Series, func(s incident.Series) bool { return s.Metric == "served rate" })
		if err != nil || i < 0 {
			return false
		}
		right := slices.DeleteFunc(o.Series[i].Values, func(v float64) bool { return !(v > 70 && v < 130) })
		return len(right) >= 3
	})
	rig.Eventually(t, "the alert", func() bool { return len(alerts) > 0 })
	if got := <-alerts; got != "Bearer s3cret" {
		t.Errorf("the webhook got %q", got)
	}
}

func TestFailuresNameTheMend(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"token":            func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusUnauthorized) },
		"not Prometheus's": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
	} {
		server := httptest.NewServer(handler)
		s := source(t, server.URL+"/s3cret", Config{})
		if _, err := s.Sweep(t.Context(), tools.Scope{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to mention %q", err, want)
		}
		server.Close()
		if err := s.Check(t.Context(), nil); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("a server that is down gave %v", err)
		}
	}
}

func TestNamesStayTextInPromQL(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.StringN(1, -1, -1).Filter(func(s string) bool { return !strings.ContainsRune(s, '\uFFFD') }), 1, 3).Draw(t, "names")
		label := rapid.SampledFrom([]string{"service", "pod"}).Draw(t, "label")
		matchers, err := promQL.ParseMetricSelector(selector("", tools.MatchServices(label, names...)))
		if err != nil || len(matchers) != 1 || !matchers[0].Matches(names[0]) || matchers[0].Matches(strings.Join(names, "")+"x!") {
			t.Fatalf("got %v and error %v", matchers, err)
		}
	})
}
