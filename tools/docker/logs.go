package docker

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"deputy/internal/incident"
	"deputy/tools"
)

const (
	sweepLines, searchLines = 1000, 5000
	maxLogBytes             = 4 << 20
)

func (s *Source) logs(ctx context.Context, c Container, tty bool, from time.Time, limit int) (lines []incident.LogLine, cut bool, err error) {
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: true, Tail: strconv.Itoa(limit)}
	if !from.IsZero() {
		options.Since = strconv.FormatInt(from.Unix(), 10)
	}
	body, err := s.client.ContainerLogs(ctx, c.ID, options)
	if err != nil {
		return nil, false, Explain(err)
	}
	defer body.Close()
	var text strings.Builder
	capped := &io.LimitedReader{R: body, N: maxLogBytes}
	if tty { // without a terminal, the two streams come in frames
		_, err = io.Copy(&text, capped)
	} else {
		_, err = stdcopy.StdCopy(&text, &text, capped)
	}
	lines = tools.StampedLines(text.String(), c.Service, &incident.Origin{Source: s.Name(), Query: "docker logs " + c.Name})
	if capped.N == 0 {
		return lines, true, nil
	}
	return lines, len(lines) >= limit, err
}

// Search returns the newest lines that contain text, from the service's newest four containers.
func (s *Source) Search(ctx context.Context, scope tools.Scope, service, text string, limit int) (lines []incident.LogLine, cut bool, err error) {
	all, err := s.list(ctx)
	if err != nil {
		return nil, false, err
	}
	all = slices.DeleteFunc(all, func(c Container) bool { return c.Service != service })
	for _, c := range all[:min(len(all), 4)] {
		details, err := s.Inspect(ctx, c.ID)
		if err != nil {
			return nil, false, err
		}
		own, more, err := s.logs(ctx, c, details.Config.Tty, scope.From, searchLines)
		if err != nil {
			return nil, false, err
		}
		lines, cut = append(lines, own...), cut || more
	}
	lines, more := tools.Newest(lines, text, limit)
	return lines, cut || more || len(all) > 4, nil
}
