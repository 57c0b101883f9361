package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"deputy/tools"
)

// The most that one sweep reads.
const (
	maxReadings = 150
	maxSeries   = 2000
	maxJobs     = 12 // whose scrape interval is measured
)

// A reading is one expression over a metric, with a series for each service.
type reading struct {
	*metric
	title    string
	form     form
	interval time.Duration
}

type form int

const (
	gauge form = iota
	lowest
	total
	rate
	errorRatio
	mean
	p50
	p95
)

// plan turns the inventory into readings whose names contain text, the most telling first.
func (w *sweep) plan(ctx context.Context, text string) []reading {
	names := map[string]bool{}
	for _, m := range w.metrics {
		names[m.name] = true
	}
	var readings []reading
	for _, m := range w.metrics {
		for _, r := range m.readings(names) {
			if strings.Contains(strings.ToLower(r.title+"\n"+m.name), strings.ToLower(text)) {
				readings = append(readings, r)
			}
		}
	}
	slices.SortStableFunc(readings, func(a, b reading) int { return cmp.Compare(w.priority(a), w.priority(b)) })
	series := 0
	for i, r := range readings {
		if series += len(r.services); i == maxReadings || series > maxSeries {
			w.gap(true, "read the %d most telling of %d metrics", i, len(readings))
			readings = readings[:i]
			break
		}
	}
	w.pace(ctx, readings)
	return readings
}

var (
	vital  = regexp.MustCompile(`(?i)^up$|err|fail|success|availab|latency|duration|restart|oom|cpu_usage|cpu_seconds|working_set|resident`)
	useful = regexp.MustCompile(`(?i)request|cpu|mem|queue|lag|pool|connection|pending|ready|disk|rps`)
)

func (w *sweep) priority(r reading) int {
	priority := 4
	if vital.MatchString(r.title) {
		priority = 0
	} else if useful.MatchString(r.title) {
		priority = 2
	}
	if !slices.ContainsFunc(r.services, func(name string) bool { return slices.Contains(w.known, name) }) {
		priority += 3
	}
	return priority
}

// readings says how to read the metric: a counter as a rate, a histogram as quantiles, statuses as a ratio.
func (m *metric) readings(names map[string]bool) []reading {
	cut := strings.LastIndexByte(m.name, '_')
	base, suffix := m.name[:max(cut, 0)], m.name[cut+1:]
	as := func(f form, title string) reading { return reading{metric: m, form: f, title: title} }
	switch {
	case strings.Contains(m.name, ":") && suffix != "bucket", m.declared == v1.MetricTypeGauge && !isLowest(m.name):
		return []reading{as(gauge, m.name)} // a recording rule has done its own arithmetic
	case suffix == "bucket":
		return []reading{as(p50, base+" p50"), as(p95, base+" p95")}
	case m.declared == v1.MetricTypeHistogram:
		return []reading{as(p50, m.name+" p50"), as(p95, m.name+" p95")}
	case suffix == "sum" && names[base+"_bucket"]:
		return nil
	case suffix == "sum" && names[base+"_count"]:
		return []reading{as(mean, base+" mean")}
	case strings.Contains(m.name, "restarts") && suffix == "total":
		return []reading{as(total, m.name)} // one restart is news for longer than a rate shows it
	case suffix == "total", suffix == "count" && names[base+"_sum"], m.declared == v1.MetricTypeCounter:
		title := strings.TrimSuffix(m.name, "_total")
		if m.status != "" {
			return []reading{as(rate, title+" rate"), as(errorRatio, title+" error ratio")}
		}
		return []reading{as(rate, title+" rate")}
	case isLowest(m.name):
		return []reading{as(lowest, m.name)}
	}
	return []reading{as(gauge, m.name)}
}

var lowIsBad = regexp.MustCompile(`(?i)(^|_)(up|ready|healthy|available|avail|free|idle|success|availability)(_|$)`)

// isLowest reports whether the worst of a service's instances has the lowest value, not the highest.
func isLowest(name string) bool { return lowIsBad.MatchString(name) }

// pace sets each reading's scrape interval, which is measured on the smallest metric of each job.
func (w *sweep) pace(ctx context.Context, readings []reading) {
	var jobs []string
	smallest := map[string]*metric{}
	for _, r := range readings {
		if smallest[r.job] == nil {
			jobs = append(jobs, r.job)
		}
		if smallest[r.job] == nil || r.series < smallest[r.job].series {
			smallest[r.job] = r.metric
		}
	}
	if jobs = jobs[:min(len(jobs), maxJobs)]; len(jobs) == 0 {
		return
	}
	selectors := make([]string, len(jobs))
	for i, job := range jobs {
		m := smallest[job]
		selectors[i] = selector(m.name, tools.MatchServices("job", job), tools.MatchServices(m.label, m.services...))
	}
	intervals, err := w.intervals(ctx, selectors, w.scope.To)
	if err != nil {
		w.gap(false, "could not measure the scrape interval, and took it to be a minute: %v", err)
	}
	for i := range readings {
		readings[i].interval = slices.Max(intervals)
		// Services with jobs of their own may be scraped at several paces, and the slowest suits all.
		if j := slices.Index(jobs, readings[i].job); j >= 0 && !readings[i].manyJobs {
			readings[i].interval = intervals[j]
		}
	}
}

func (r reading) by() string {
	if r.label == "pod" {
		return workloadLabel
	}
	return r.label
}

// expr writes the reading in PromQL, for the services given.
func (r reading) expr(scope []string, services ...string) string {
	matchers := slices.Concat([]string{tools.MatchServices(r.label, services...)}, r.narrow, scope)
	over := func(aggregate, function, name string, more ...string) string {
		inner := fmt.Sprintf("%s(%s[%s])", function, selector(name, slices.Concat(matchers, more)...), span(rateWindow(r.interval)))
		if r.label == "pod" {
			inner = withWorkload(inner)
		}
		by := r.by()
		if strings.HasSuffix(name, "_bucket") {
			by += ", le"
		}
		return fmt.Sprintf("%s by (%s) (%s)", aggregate, by, inner)
	}
	switch all := over("sum", "rate", r.name); r.form {
	case lowest:
		return over("min", "last_over_time", r.name)
	case total:
		return over("sum", "last_over_time", r.name)
	case rate:
		return all
	case errorRatio:
		return fmt.Sprintf("(%s or 0 * %s) / %s", over("sum", "rate", r.name, fmt.Sprintf("%s=~%q", r.status, failed)), all, all)
	case mean:
		return all + " / " + over("sum", "rate", strings.TrimSuffix(r.name, "_sum")+"_count")
	case p50:
		return "histogram_quantile(0.5, " + all + ")"
	case p95:
		return "histogram_quantile(0.95, " + all + ")"
	}
	return over("max", "last_over_time", r.name)
}
