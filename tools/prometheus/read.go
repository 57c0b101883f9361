package prometheus

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"deputy/internal/incident"
)

const (
	perRequest = 25  // readings
	finePoints = 120 // the newest, one for each scrape
	// coarsePoints cover whatever of the scope lies before those.
	coarsePoints = 60
)

// read runs the readings in batches. It fails only if every batch does.
func (w *sweep) read(ctx context.Context, readings []reading) ([]incident.Series, error) {
	byInterval := map[time.Duration][]reading{}
	for _, r := range readings {
		byInterval[r.interval] = append(byInterval[r.interval], r)
	}
	var batches [][]reading
	for _, interval := range slices.Sorted(maps.Keys(byInterval)) {
		batches = slices.AppendSeq(batches, slices.Chunk(byInterval[interval], perRequest))
	}
	found, errs := make([][]incident.Series, len(batches)), make([]error, len(batches))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, batch := range batches {
		group.Go(func() error {
			found[i], errs[i] = w.readBatch(ctx, batch)
			return errs[i]
		})
	}
	if err := group.Wait(); err != nil {
		if !slices.Contains(errs, nil) {
			return nil, err
		}
		w.gap(false, "some metrics could not be read: %v", err)
	}
	series := slices.Concat(found...)
	order := func(a, b incident.Series) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Metric, b.Metric))
	}
	slices.SortStableFunc(series, order)
	return slices.CompactFunc(series, func(a, b incident.Series) bool { return order(a, b) == 0 }), nil
}

// ranges covers the scope, ending exactly at its end: finely there, and coarsely before.
func (w *sweep) ranges(interval time.Duration) []v1.Range {
	from, to := w.scope.From, w.scope.To.Truncate(time.Millisecond)
	step := max(interval, time.Second)
	back := func(end time.Time, step time.Duration, points int) v1.Range {
		return v1.Range{Start: end.Add(-step * min(time.Duration(points-1), end.Sub(from)/step)), End: end, Step: step}
	}
	fine := back(to, step, finePoints)
	end := fine.Start.Add(-step)
	if end.Before(from) {
		return []v1.Range{fine}
	}
	return []v1.Range{back(end, step*(end.Sub(from)/step/coarsePoints+1), coarsePoints), fine}
}

func (w *sweep) readBatch(ctx context.Context, batch []reading) ([]incident.Series, error) {
	parts := make([]string, len(batch))
	for i, r := range batch {
		parts[i] = tagged(r.expr(w.matchers, r.services...), i)
	}
	ranges := w.ranges(batch[0].interval)
	var times, millis []int64
	for _, r := range ranges {
		for at := r.Start; !at.After(r.End); at = at.Add(r.Step) {
			// Rounded up, a sample never seems older than the change that caused it.
			times, millis = append(times, (at.UnixMilli()+999)/1000), append(millis, at.UnixMilli())
		}
	}
	type key struct {
		part    int
		service string
	}
	var series []incident.Series
	positions := map[key]int{}
	for _, r := range ranges {
		value, warnings, _, err := w.api.QueryRange(ctx, strings.Join(parts, " or "), r)
		if err != nil {
			return nil, plain(err)
		}
		w.warn(warnings)
		matrix, ok := value.(model.Matrix)
		if !ok {
			return nil, errors.New("a range query did not give a matrix")
		}
		for _, stream := range matrix {
			part, ok := partOf(stream.Metric, len(batch))
			k := key{part, ""}
			if ok {
				k.service = string(stream.Metric[model.LabelName(batch[part].by())])
			}
			if !ok || !slices.Contains(batch[part].services, k.service) {
				continue
			}
			if _, ok := positions[k]; !ok {
				positions[k] = len(series)
				series = append(series, incident.Series{
					Service: k.service, Metric: batch[part].title, Times: times,
					Values: slices.Repeat([]float64{math.NaN()}, len(times)),
					Origin: w.origin(batch[part].expr(w.matchers, k.service), w.scope.From, w.scope.To),
				})
			}
			values := series[positions[k]].Values
			for _, sample := range stream.Values {
				// A server may round a time by a millisecond, or align it to the step.
				i, _ := slices.BinarySearch(millis, int64(sample.Timestamp)-2)
				if v := float64(sample.Value); i < len(values) && !math.IsInf(v, 0) {
					values[i] = v
				}
			}
		}
	}
	return series, nil
}
