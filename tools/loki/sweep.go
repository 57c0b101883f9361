package loki

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"deputy/internal/incident"
	"deputy/tools"
)

const (
	parallel = 6
	// perService is how many lines one request reads of a service. One that has more is read in stretches.
	perService = 1000
	perStretch = 250
)

// usualLabels name a stream's service, in the order that an operator would trust them.
var usualLabels = []string{"service", "service_name", "app", "app_kubernetes_io_name", "application", "compose_service", "deployment", "container", "pod", "job"}

// A directory says under which label each service logs.
type directory struct {
	labels map[string]string
	// listed are the values of the most trusted label. The others mostly name the same streams again.
	listed []string
}

func (d directory) missing(services []string) []string {
	return slices.DeleteFunc(slices.Clone(services), func(name string) bool { return d.labels[name] != "" })
}

func (s *Source) directory(ctx context.Context, scope tools.Scope) (directory, error) {
	present, err := get[[]string](ctx, s, "labels", scope.From, scope.To, url.Values{})
	if err != nil {
		return directory{}, err
	}
	labels := slices.DeleteFunc(slices.Concat(s.config.ServiceLabels, usualLabels), func(l string) bool { return !slices.Contains(present, l) })
	values := make([][]string, len(labels))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, label := range labels {
		group.Go(func() (err error) {
			params := url.Values{}
			if matchers := s.matchers(scope); len(matchers) > 0 {
				params.Set("query", "{"+label+`=~".+",`+strings.Join(matchers, ",")+"}")
			}
			values[i], err = get[[]string](ctx, s, "label/"+label+"/values", scope.From, scope.To, params)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return directory{}, err
	}
	d := directory{labels: map[string]string{}}
	for i, label := range labels {
		first := len(d.listed) == 0
		for _, name := range values[i] {
			if label == "pod" {
				name = tools.Workload(name)
			}
			if d.labels[name] != "" || name == "" || name == "unknown_service" {
				continue
			}
			// Deputy and Loki log the sweep's own queries, and would echo the incident.
			if d.labels[name] = label; first && name != "deputy" && name != "loki" {
				d.listed = append(d.listed, name)
			}
		}
	}
	return d, nil
}

// Sweep reads each service apart, so that a chatty one crowds out no other:
// the scope's services first and then, while there is room, the rest.
func (s *Source) Sweep(ctx context.Context, scope tools.Scope) (incident.Observation, error) {
	scope = bounded(scope)
	d, err := s.directory(ctx, scope)
	if err != nil {
		return incident.Observation{}, err
	}
	var o incident.Observation
	gap := func(cut bool, format string, a ...any) {
		o.Gaps = append(o.Gaps, incident.Gap{Source: s.Name(), Reason: fmt.Sprintf(format, a...), Cut: cut})
	}
	var services []string
	for _, name := range slices.Concat(scope.Services, d.listed) {
		if d.labels[name] == "" || slices.Contains(services, name) {
			continue
		}
		if len(services) >= s.config.MaxServices && !slices.Contains(scope.Services, name) {
			gap(true, "read the logs of %d services, the alerted ones first; there are more (max_services)", len(services))
			break
		}
		services = append(services, name)
	}

	lines, cuts, errs := make([][]incident.LogLine, len(services)), make([]bool, len(services)), make([]error, len(services))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, name := range services {
		group.Go(func() error {
			lines[i], cuts[i], errs[i] = s.sweepService(ctx, scope, name, s.selector(scope, d.labels[name], name))
			return errs[i]
		})
	}
	err = group.Wait()
	if o.Logs = slices.Concat(lines...); err != nil && !slices.Contains(errs, nil) {
		return incident.Observation{}, err
	}
	var cut, failed []string
	silent := d.missing(scope.Services)
	for i, name := range services {
		switch {
		case errs[i] != nil:
			failed = append(failed, name)
		case cuts[i]:
			cut = append(cut, name)
		case len(lines[i]) == 0 && slices.Contains(scope.Services, name):
			silent = append(silent, name)
		}
	}
	if len(failed) > 0 {
		gap(false, "could not read the logs of %s: %v", strings.Join(failed, ", "), err)
	}
	if len(cut) > 0 {
		gap(true, "read only a sample of the logs of %s", strings.Join(cut, ", "))
	}
	if len(silent) > 0 {
		gap(false, "no logs for %s", strings.Join(silent, ", "))
	} else if len(services) == 0 {
		gap(false, "no logs for any service")
	}
	return o, nil
}

// sweepService reads the newest lines. If there are more, it samples the time
// before them in stretches that lengthen, so that some precede the onset wherever it lies.
func (s *Source) sweepService(ctx context.Context, scope tools.Scope, service, query string) ([]incident.LogLine, bool, error) {
	lines, more, err := s.lines(ctx, service, query, stretch{scope.From, scope.To, perService})
	if err != nil || !more {
		return lines, false, err
	}
	ends := []time.Time{lines[0].At}
	for _, back := range []time.Duration{0, time.Minute, 5 * time.Minute, 20 * time.Minute} {
		if end := scope.AlertAt.Add(-back); end.Before(ends[len(ends)-1]) && end.After(scope.From) {
			ends = append(ends, end)
		}
	}
	cut := false
	for i, end := range ends {
		from := scope.From
		if i+1 < len(ends) {
			from = ends[i+1]
		}
		older, more, err := s.lines(ctx, service, query, stretch{from, end, perStretch})
		if err != nil {
			return nil, false, err
		}
		lines, cut = append(older, lines...), cut || more
	}
	// Lines that share the instant at which the first read stopped may have been passed over.
	return lines, cut || len(lines) == perService, nil
}
