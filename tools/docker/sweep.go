package docker

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"deputy/internal/incident"
	"deputy/tools"
)

// maxContainers is the most that one sweep inspects.
const maxContainers = 200

// A reading is what a sweep learnt of one container.
type reading struct {
	Container
	details container.InspectResponse
	finding incident.Finding
	lines   []incident.LogLine
	cut     bool
}

// Sweep reports the containers' faults and recent images, and the logs of those that are asked about or at fault.
func (s *Source) Sweep(ctx context.Context, scope tools.Scope) (seen incident.Observation, err error) {
	all, err := s.list(ctx)
	if err != nil {
		return seen, err
	}
	gap := func(cut bool, format string, a ...any) {
		seen.Gaps = append(seen.Gaps, incident.Gap{Source: s.Name(), Reason: fmt.Sprintf(format, a...), Cut: cut})
	}
	asked := func(c Container) bool { return len(scope.Services) == 0 || slices.Contains(scope.Services, c.Service) }
	if seen.Edges = edges(all); len(all) > maxContainers {
		gap(true, "only %d of %d containers were read", maxContainers, len(all))
		all = slices.Concat(slices.DeleteFunc(slices.Clone(all), func(c Container) bool { return !asked(c) }), slices.DeleteFunc(all, asked))[:maxContainers]
	}
	readings, past := make([]reading, len(all)), s.events(ctx)
	var group errgroup.Group
	group.SetLimit(8)
	for i, c := range all {
		group.Go(func() (err error) {
			r := &readings[i]
			details, err := s.Inspect(ctx, c.ID)
			if incident.CodeOf(err) == incident.CodeNotFound {
				return nil // it has just been removed
			} else if err != nil {
				return err
			}
			r.Container, r.details = c, details
			if r.finding = r.judge(scope, past); asked(c) || r.finding.Fault != "" {
				r.lines, r.cut, err = s.logs(ctx, c, details.Config.Tty, scope.From, sweepLines)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		gap(false, "some containers could not be read: %v", err)
	}
	readings = slices.DeleteFunc(readings, func(r reading) bool { return r.ID == "" })
	if slices.ContainsFunc(readings, func(r reading) bool { return r.cut }) {
		gap(true, "only the last %d lines of a container's log were read", sweepLines)
	}
	for _, r := range readings {
		seen.Logs = append(seen.Logs, r.lines...)
	}
	seen.Changes = changes(readings, past, scope.From.Add(-6*time.Hour))
	seen.Findings = findings(readings, seen, scope)
	return seen, nil
}

// events returns what the engine remembers of kills for memory and of removed containers. It keeps only its last few hundred events, so they only add detail.
func (s *Source) events(ctx context.Context) (past []events.Message) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	now := time.Now().Unix()
	stream := s.client.Events(ctx, client.EventsListOptions{Since: strconv.FormatInt(now-24*3600, 10), Until: strconv.FormatInt(now, 10),
		Filters: client.Filters{}.Add("type", "container").Add("event", "oom", "destroy")})
	for {
		select {
		case event := <-stream.Messages:
			past = append(past, event)
		case <-stream.Err:
			return past
		}
	}
}

// changes reports each service's newest container if it was created after from, with the image of the one that it replaced.
func changes(readings []reading, past []events.Message, from time.Time) (found []incident.Change) {
	for _, r := range readings {
		at, image := moment(r.details.Created), r.details.Config.Image
		if at.Before(from) || slices.ContainsFunc(found, func(c incident.Change) bool { return c.Service == r.Service }) {
			continue
		}
		change := incident.Change{ID: "container " + r.ID, Service: r.Service, Kind: incident.Deploy, Summary: "new container from " + image, Source: "docker", At: at}
		for _, e := range past {
			old := e.Actor.Attributes
			same := old["name"] == r.Name || old[serviceLabel] != "" && old[serviceLabel] == r.Labels[serviceLabel] && old[projectLabel] == r.Labels[projectLabel]
			if e.Action == events.ActionDestroy && same && old["image"] != image && time.Unix(e.Time, 0).Sub(at).Abs() < 5*time.Minute {
				change.Summary, change.Old, change.New = "image "+old["image"]+" → "+image, old["image"], image
			}
		}
		found = append(found, change)
	}
	return found
}

func edges(all []Container) (found []incident.Edge) {
	for _, c := range all {
		for _, callee := range c.callees {
			if edge := (incident.Edge{Caller: c.Service, Callee: callee}); !slices.Contains(found, edge) {
				found = append(found, edge)
			}
		}
	}
	return found
}

// Edges returns Compose's depends_on.
func (s *Source) Edges(ctx context.Context, _ time.Time) ([]incident.Edge, error) {
	all, err := s.list(ctx)
	return edges(all), err
}

func moment(text string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, text)
	return at
}
