package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"deputy/internal/incident"
	"deputy/tools"
)

// parallel is the most requests that one sweep has open.
const parallel = 4

// A sweep is one read of a scope.
type sweep struct {
	*Source
	scope    tools.Scope
	matchers []string // that every selector carries
	known    []string // the scope's services and their neighbours, which need no guessing
	metrics  []*metric

	mu   sync.Mutex
	gaps []incident.Gap
}

func (s *Source) newSweep(scope tools.Scope) *sweep {
	scope = scope.Bounded()
	return &sweep{Source: s, scope: scope, known: unique(scope.Services), matchers: append(s.fixedMatchers(), scope.Matchers()...)}
}

func (s *Source) fixedMatchers() []string {
	var matchers []string
	for _, label := range slices.Sorted(maps.Keys(s.config.Labels)) {
		matchers = append(matchers, label+"="+strconv.Quote(s.config.Labels[label]))
	}
	return matchers
}

func (w *sweep) gap(cut bool, format string, a ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if g := (incident.Gap{Source: w.Name(), Reason: fmt.Sprintf(format, a...), Cut: cut}); !slices.Contains(w.gaps, g) {
		w.gaps = append(w.gaps, g)
	}
}

func (w *sweep) warn(warnings v1.Warnings) {
	if len(warnings) > 0 {
		w.gap(false, "the answer may be partial: %.200s", warnings[0])
	}
}

// Sweep reads the scope's services and their neighbours and then, while there
// is room, the others: the guilty service is often not the one that alerted.
func (s *Source) Sweep(ctx context.Context, scope tools.Scope) (incident.Observation, error) {
	w := s.newSweep(scope)
	var o incident.Observation
	var mapping sync.WaitGroup
	var mapErr error
	mapping.Go(func() { o.Edges, mapErr = s.edges(ctx, w.scope.To, w.matchers) })
	others, err := w.names(ctx)
	if mapping.Wait(); err != nil {
		return incident.Observation{}, err
	} else if mapErr != nil {
		w.gap(false, "could not read which service calls which: %v", mapErr)
	}

	w.known = neighbours(w.known, o.Edges)
	// A service has several names (its job, its pods, its containers), so more are asked about than are kept.
	asked, room := unique(slices.Concat(w.known, others)), 3*s.config.MaxServices
	cut := len(asked) > room
	if cut && len(w.known) > len(unique(scope.Services)) {
		room = min(room, len(w.known)) // a large estate with a map: follow the map
	}
	if err := w.takeInventory(ctx, asked[:min(len(asked), room)]); err != nil {
		return incident.Observation{}, err
	}
	kept, more := w.keepServices()
	if cut || more {
		w.gap(true, "read %d services, the alerted ones and their neighbours first; there are more (max_services)", len(kept))
	}
	if o.Series, err = w.read(ctx, w.plan(ctx, "")); err != nil {
		return incident.Observation{}, err
	}
	unseen := slices.DeleteFunc(unique(scope.Services), func(name string) bool {
		return slices.ContainsFunc(o.Series, func(s incident.Series) bool { return s.Service == name })
	})
	if len(unseen) > 0 {
		w.gap(false, "no metrics for %s", strings.Join(unseen, ", "))
	} else if len(o.Series) == 0 {
		w.gap(false, "no metrics for any service")
	}
	o.Edges = slices.DeleteFunc(o.Edges, func(e incident.Edge) bool {
		return !slices.Contains(kept, e.Caller) && !slices.Contains(kept, e.Callee)
	})
	o.Gaps = w.gaps
	return o, nil
}

// Probe returns the service's series whose names contain metric, in any letter case.
func (s *Source) Probe(ctx context.Context, scope tools.Scope, service, metric string) ([]incident.Series, error) {
	scope.Services = []string{service}
	w := s.newSweep(scope)
	if err := w.takeInventory(ctx, w.known); err != nil {
		return nil, err
	}
	w.keep(w.known)
	return w.read(ctx, w.plan(ctx, metric))
}

// names returns the values of the service labels, which the server has in its index.
func (w *sweep) names(ctx context.Context) ([]string, error) {
	present, warnings, _, err := w.api.LabelNames(ctx, nil, w.since(), w.scope.To)
	if err != nil {
		return nil, plain(err)
	}
	w.warn(warnings)
	labels := w.serviceLabels()
	values := make([][]string, len(labels))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, label := range labels {
		if !slices.Contains(present, model.LabelName(label)) {
			continue
		}
		group.Go(func() error {
			var within []string
			if len(w.matchers) > 0 {
				within = []string{selector("", append([]string{label + `!=""`}, w.matchers...)...)}
			}
			found, _, _, err := w.api.LabelValues(ctx, label, within, w.since(), w.scope.To)
			for _, v := range found {
				if label == "pod" {
					v = model.LabelValue(tools.Workload(string(v)))
				}
				if !isMonitoring(string(v)) {
					values[i] = append(values[i], string(v))
				}
			}
			return plain(err)
		})
	}
	err = group.Wait()
	return slices.Concat(values...), err
}

// since is how far back a series may have ended and still be read: a service that died has only old samples.
func (w *sweep) since() time.Time {
	return w.scope.To.Add(-min(w.scope.To.Sub(w.scope.AlertAt)+15*time.Minute, 2*time.Hour))
}

// isMonitoring knows the monitoring system's own parts, which a sweep itself disturbs.
func isMonitoring(name string) bool {
	for _, part := range []string{"prometheus", "alertmanager", "kube-state-metrics", "node-exporter", "kubelet", "cadvisor", "kube-rbac-proxy"} {
		if strings.Contains(name, part) {
			return true
		}
	}
	return name == "deputy" || name == "POD" || isNobody(name)
}

// keepServices drops the services past the bound, and reports whether there were any.
func (w *sweep) keepServices() (kept []string, more bool) {
	var seen []string
	for _, m := range w.metrics {
		seen = append(seen, m.services...)
	}
	slices.Sort(seen)
	seen = slices.Compact(seen)
	slices.SortStableFunc(seen, func(a, b string) int { return cmp.Compare(w.nearness(a), w.nearness(b)) })
	kept = seen[:min(len(seen), w.config.MaxServices)]
	w.keep(kept)
	return kept, len(kept) < len(seen)
}

// nearness is lowest for the alerted services, and highest for those with no known tie to them.
func (w *sweep) nearness(service string) int {
	if i := slices.Index(w.known, service); i >= 0 {
		return i
	}
	return len(w.known)
}

func (w *sweep) keep(services []string) {
	w.metrics = slices.DeleteFunc(w.metrics, func(m *metric) bool {
		m.services = slices.DeleteFunc(m.services, func(name string) bool { return !slices.Contains(services, name) })
		return len(m.services) == 0
	})
}
