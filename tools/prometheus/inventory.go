package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"deputy/tools"
)

// A metric is one name that some services report, under one label that tells them apart.
type metric struct {
	name, label string
	services    []string
	declared    v1.MetricType
	status      string   // the label that says how a request ended, if any
	narrow      []string // matchers that keep each request from being counted twice
	job         string
	manyJobs    bool
	series      float64
}

// ignored are the names that say nothing of a service's health.
const ignored = `ALERTS.*|(scrape|promhttp|prometheus|net_conntrack|go_gc|go_sched|container_spec|apiserver)_.*|` +
	`.*_(created|info|labels|annotations|owner|start_time_seconds|timestamp_seconds|last_seen|max_fds)|` +
	`go_memstats_(.*sys.*|.*_total|m.*|.*gc.*|stack.*|alloc.*|heap_(idle|released|objects|alloc).*)|process_virtual_.*|` +
	`traces_service_graph_request_client_.*`

// onceOnly picks one side of the metrics that record a request at both ends.
var onceOnly = [][2]string{{"reporter", "destination"}, {"direction", "inbound"}, {"span_kind", "SPAN_KIND_SERVER"}}

// takeInventory finds the metrics of the series that carry any of the names in a service label.
func (w *sweep) takeInventory(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	var declared map[string][]v1.Metadata
	var asking sync.WaitGroup
	defer asking.Wait()
	// Without metadata, which not every server keeps, the names' endings tell the types.
	asking.Go(func() { declared, _ = w.api.Metadata(ctx, "", "") })

	by := slices.Concat([]string{nameLabel, workloadLabel}, statusLabels)
	for _, pair := range onceOnly {
		by = append(by, pair[0])
	}
	var parts []string
	for _, label := range w.serviceLabels() {
		matchers := append([]string{tools.MatchServices(label, names...), fmt.Sprintf("__name__!~%q", ignored), `le=~"|\\+Inf"`}, w.matchers...)
		parts = append(parts, fmt.Sprintf(`label_replace(last_over_time(%s[%s]), %q, "$1", "__name__", "(.+)")`,
			selector("", matchers...), span(w.scope.To.Sub(w.since())), nameLabel))
		if label != "pod" {
			by = append(by, label)
		}
	}
	rows, err := w.instant(ctx, fmt.Sprintf("count by (%s) (%s)", strings.Join(by, ","), withWorkload(strings.Join(parts, " or "))), w.scope.To)
	if err != nil {
		return err
	}
	asking.Wait()

	byKey := map[[2]string]*metric{}
	for _, row := range rows {
		name := string(row.Metric[nameLabel])
		label, service := w.attribute(name, row.Metric)
		if service == "" {
			continue
		}
		m := byKey[[2]string{name, label}]
		if m == nil {
			m = &metric{name: name, label: label}
			if meta := declared[name]; len(meta) > 0 {
				m.declared = meta[0].Type
			}
			byKey[[2]string{name, label}] = m
			w.metrics = append(w.metrics, m)
		}
		m.note(row, service)
	}
	for _, m := range w.metrics {
		slices.Sort(m.services)
		slices.Sort(m.narrow)
		m.services, m.narrow = slices.Compact(m.services), slices.Compact(m.narrow)
	}
	slices.SortFunc(w.metrics, func(a, b *metric) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.label, b.label)) })
	return nil
}

// attribute says whose series this is: a known service that any label names, or else the most trusted label's.
func (w *sweep) attribute(metric string, labels model.Metric) (label, service string) {
	for _, l := range w.labelsFor(metric) {
		v := string(labels[model.LabelName(l)])
		if l == "pod" {
			v = string(labels[workloadLabel])
		}
		// A job often scrapes many services, so it does not outvote a label that names one.
		if slices.Contains(w.known, v) && (l != "job" || service == "" || label == "pod" || label == "container") {
			return l, v
		}
		if service == "" && v != "" {
			label, service = l, v
		}
	}
	if isMonitoring(service) || strings.HasPrefix(metric, "node_") {
		return "", ""
	}
	return label, service
}

var outcome = regexp.MustCompile(`^(?:[1-5]..|(?i:ok|succe.*|status_code_.*)|` + failed + `)$`)

func (m *metric) note(row *model.Sample, service string) {
	if job := string(row.Metric["job"]); len(m.services) == 0 {
		m.job = job
	} else if job != m.job {
		m.job, m.manyJobs = min(m.job, job), true
	}
	m.services = append(m.services, service)
	m.series += float64(row.Value)
	for _, label := range statusLabels {
		if outcome.MatchString(string(row.Metric[model.LabelName(label)])) && (m.status == "" || slices.Index(statusLabels, label) < slices.Index(statusLabels, m.status)) {
			m.status = label
		}
	}
	for _, pair := range onceOnly {
		if string(row.Metric[model.LabelName(pair[0])]) == pair[1] {
			m.narrow = append(m.narrow, fmt.Sprintf("%s=%q", pair[0], pair[1]))
		}
	}
	// cAdvisor reports a pod's CPU and memory twice: by container, and in sum.
	if c := row.Metric["container"]; m.label == "pod" && strings.HasPrefix(m.name, "container_") && c != "" && c != "POD" {
		m.narrow = append(m.narrow, `container!=""`)
	}
}

// usualIntervals are what scrape intervals are set to.
var usualIntervals = []float64{0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600}

// intervals estimates how often each selector is scraped. It counts samples in windows
// of several lengths, because a long one is mostly empty on a server that just started.
func (s *Source) intervals(ctx context.Context, selectors []string, at time.Time) ([]time.Duration, error) {
	windows := []float64{1, 4, 16, 64, 256, 1024}
	var parts []string
	for _, sel := range selectors {
		for _, window := range windows {
			parts = append(parts, tagged(fmt.Sprintf("max(count_over_time(%s[%.0fs]))", sel, window), len(parts)))
		}
	}
	rows, err := s.instant(ctx, strings.Join(parts, " or "), at)
	seconds, counted := make([]float64, len(selectors)), make([]float64, len(selectors))
	for _, row := range rows {
		part, ok := partOf(row.Metric, len(parts))
		if !ok || row.Value < 2 {
			continue
		}
		// Each window gives an upper bound, and the least is the best.
		i, bound := part/len(windows), windows[part%len(windows)]/float64(row.Value-1)
		if counted[i]++; counted[i] == 1 || bound < seconds[i] {
			seconds[i] = bound
		}
	}
	intervals := make([]time.Duration, len(selectors))
	for i, bound := range seconds {
		interval := 60.0 // Prometheus's default
		for _, usual := range usualIntervals {
			if bound > 0 && usual <= bound*1.02 {
				interval = usual
			}
		}
		intervals[i] = time.Duration(interval * float64(time.Second))
	}
	return intervals, err
}

// rateWindow is the shortest window that is sure to hold two samples.
func rateWindow(interval time.Duration) time.Duration { return max(interval*5/2, 2*time.Second) }
