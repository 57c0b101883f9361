package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"deputy/internal/incident"
	"deputy/tools"
	"deputy/tools/kubernetes/snapshot"
)

const (
	maxStreams              = 48
	sweepLines, searchLines = 1000, 5000
	maxLogBytes             = 4 << 20
	// logTimeout keeps a dead kubelet from using up the sweep that would show it.
	logTimeout = 4 * time.Second
)

// read returns the streams' lines, oldest first. With an error it still returns those that it got.
func (s *Source) read(ctx context.Context, streams []snapshot.Stream, from time.Time, limit int) (lines []incident.LogLine, cut bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	parts := make([][]incident.LogLine, len(streams))
	var group errgroup.Group
	group.SetLimit(2 * parallel)
	for i, stream := range streams {
		group.Go(func() (err error) {
			parts[i], err = s.readOne(ctx, stream, from, limit)
			return err
		})
	}
	if err = group.Wait(); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("a kubelet gave no answer within %s", logTimeout)
	}
	lines = slices.Concat(parts...)
	slices.SortStableFunc(lines, func(a, b incident.LogLine) int { return a.At.Compare(b.At) })
	return lines, slices.ContainsFunc(parts, func(p []incident.LogLine) bool { return len(p) >= limit }), err
}

func (s *Source) readOne(ctx context.Context, stream snapshot.Stream, from time.Time, limit int) ([]incident.LogLine, error) {
	req, err := s.get(snapshot.Ref{Kind: "Pod", Namespace: stream.Namespace, Name: stream.Pod})
	if err != nil {
		return nil, err
	}
	origin := &incident.Origin{Source: s.Name(), Query: fmt.Sprintf("kubectl logs %s -c %s -n %s", stream.Pod, stream.Container, stream.Namespace)}
	req.Suffix("log").SetHeader("Accept", "application/json, */*").Param("container", stream.Container).Param("timestamps", "true").
		Param("tailLines", strconv.Itoa(limit)).Param("limitBytes", strconv.Itoa(maxLogBytes))
	if stream.Previous {
		req.Param("previous", "true")
		origin.Query += " --previous"
	}
	if !from.IsZero() {
		req.Param("sinceTime", from.UTC().Format(time.RFC3339))
	}
	body, err := req.Stream(ctx)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsBadRequest(err):
		return nil, nil // the pod or that run of its container has just gone
	case apierrors.IsForbidden(err):
		return nil, incident.Forbidden("Deputy's role may not read pods/log in %s.", stream.Namespace)
	case err != nil:
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, maxLogBytes))
	return tools.StampedLines(string(text), stream.Service, origin), err
}

// Search returns the newest lines that contain text, from two of the service's pods and their previous containers.
func (s *Source) Search(ctx context.Context, scope tools.Scope, service, text string, limit int) ([]incident.LogLine, bool, error) {
	if !s.logs {
		return nil, false, nil
	}
	snap, gaps, err := s.take(ctx, "Pod", "Deployment", "StatefulSet", "DaemonSet", "Job")
	if err != nil {
		return nil, false, err
	}
	snap.At, snap.Services = scope.To, []string{service}
	streams := slices.DeleteFunc(snap.Logged(), func(stream snapshot.Stream) bool { return stream.Service != service })
	if len(streams) == 0 && len(gaps) > 0 {
		return nil, false, incident.Unavailable("%s.", gaps[0].Reason)
	}
	lines, cut, err := s.read(ctx, streams, scope.From, searchLines)
	if err != nil && len(lines) == 0 {
		return nil, false, err
	}
	lines, more := tools.Newest(lines, text, limit)
	return lines, cut || more || err != nil, nil
}
