package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/tools"
)

// Weights of findings. A container that is only failing may be failing for want of another.
const (
	stated  = 0.9
	failing = 0.7
	symptom = 0.4
)

// judge returns what is wrong with the container, if anything.
func (r *reading) judge(scope tools.Scope, past []events.Message) incident.Finding {
	state := r.details.State
	started, ended := moment(state.StartedAt), moment(state.FinishedAt)
	f := incident.Finding{Service: r.Service, Weight: stated, Since: ended, Mends: []incident.ActionKind{incident.Restart},
		Detail: fmt.Sprintf("%s exited with code %d", r.Name, state.ExitCode), Origin: incident.Origin{Source: "docker", Query: "docker inspect " + r.Name}}
	// A new start clears OOMKilled.
	killed := slices.ContainsFunc(past, func(e events.Message) bool {
		return e.Action == events.ActionOOM && e.Actor.ID == r.ID && e.Time >= scope.From.Unix()
	})
	stopped := !state.Running && !state.Restarting
	meantToRun := r.details.HostConfig != nil && (r.details.HostConfig.RestartPolicy.IsAlways() || r.details.HostConfig.RestartPolicy.IsUnlessStopped())
	alerted := len(scope.Services) > 0 && scope.Services[0] == r.Service
	switch {
	case stopped && state.Error != "":
		f.Fault, f.Detail, f.Since = "its container cannot start", state.Error, moment(r.details.Created)
	case stopped && ended.Before(scope.From) && !alerted:
		return incident.Finding{} // most machines have old containers lying about
	case state.OOMKilled, killed:
		f.Fault, f.Detail = "it is killed for lack of memory", r.Name+" has no memory limit, so the machine ran out"
		if limits := r.details.HostConfig; limits != nil && limits.Memory > 0 {
			f.Detail = fmt.Sprintf("%s is limited to %d MiB", r.Name, limits.Memory>>20)
		}
		if state.Restarting || state.Running && !state.OOMKilled {
			f.Mends = nil // the engine has restarted it already
		}
	case state.Paused:
		f.Fault, f.Detail, f.Since = "its container is paused", r.Name, time.Time{}
	case state.Restarting, state.Running && r.details.RestartCount >= 3 && scope.To.Sub(started) < time.Minute:
		f.Fault, f.Weight, f.Mends = "it keeps crashing", failing, nil
		if f.Detail = fmt.Sprintf("%s has restarted %d times", r.Name, r.details.RestartCount); state.Restarting {
			f.Detail += fmt.Sprintf(", last with exit code %d", state.ExitCode)
		}
	case stopped && slices.Contains([]int{0, 137, 143}, state.ExitCode):
		if state.ExitCode == 0 && !alerted && !meantToRun && ended.Sub(started) < 10*time.Minute {
			return incident.Finding{} // a task, such as a migration, that has done its work
		}
		f.Fault = "its container is stopped"
	case stopped:
		f.Fault, f.Weight = "its container has crashed", failing
	case state.Health != nil && state.Health.Status == container.Unhealthy:
		f.Fault, f.Weight, f.Detail, f.Since = "its health check fails", failing, fmt.Sprintf("%s failed %d checks in a row", r.Name, state.Health.FailingStreak), time.Time{}
		if checks := state.Health.Log; len(checks) > 0 && checks[len(checks)-1] != nil {
			f.Detail += ": " + incident.Shorten(phrase.OneLine(checks[len(checks)-1].Output), 200)
		}
	case r.details.RestartCount > 0 && started.After(scope.From):
		f.Fault, f.Weight, f.Mends, f.Detail = "it restarted", symptom/2, nil, fmt.Sprintf("%s has restarted %d times", r.Name, r.details.RestartCount)
	default:
		return incident.Finding{}
	}
	return f
}

// findings ties the containers' faults to their dependents and their new images.
func findings(readings []reading, seen incident.Observation, scope tools.Scope) (found []incident.Finding) {
	known, own := false, map[string]float64{}
	for _, r := range readings {
		known, own[r.Service] = known || slices.Contains(scope.Services, r.Service), max(own[r.Service], r.finding.Weight)
	}
	for _, r := range readings {
		f := r.finding
		if f.Fault == "" {
			continue
		}
		if f.Weight == failing && len(r.lines) > 0 && r.details.State.Status != container.StateRunning {
			f.Detail += "; its last line is “" + incident.Shorten(r.lines[len(r.lines)-1].Text, 200) + "”"
		}
		related := !known || slices.Contains(scope.Services, r.Service)
		for reached := []string{r.Service}; len(reached) > 0; reached = reached[1:] {
			for _, e := range seen.Edges {
				if e.Callee == reached[0] && e.Caller != r.Service && own[e.Caller] < stated && !slices.Contains(f.Explains, e.Caller) {
					f.Explains, reached, related = append(f.Explains, e.Caller), append(reached, e.Caller), related || slices.Contains(scope.Services, e.Caller)
				}
			}
		}
		if !related {
			f.Weight = min(f.Weight, symptom)
		}
		if slices.ContainsFunc(seen.Changes, func(c incident.Change) bool { return c.Service == r.Service && c.Old != "" }) {
			f.Mends = append([]incident.ActionKind{incident.Rollback}, f.Mends...)
		}
		found = append(found, f)
	}
	return found
}

// TargetPrefix begins the target of a Docker step, and the query of its criterion.
const TargetPrefix = "container "

// Verifies reports whether the criterion is a rollout.
func (*Source) Verifies(kind incident.CriterionKind) bool { return kind == incident.ByRollout }

// Verify reads whether the container runs, is healthy, and has not crashed lately.
func (s *Source) Verify(ctx context.Context, c incident.Criterion, _, now time.Time) (tools.Health, error) {
	name, ours := strings.CutPrefix(c.Query, TargetPrefix)
	if !ours {
		return tools.Health{}, tools.ErrOtherTarget
	}
	found, err := s.Find(ctx, name)
	if err != nil {
		return tools.Health{}, err
	}
	switch state := found.State; {
	case state.Status != container.StateRunning:
		return tools.Health{State: tools.Sick, Detail: fmt.Sprintf("%s is %s", name, state.Status)}, nil
	case state.Health != nil && state.Health.Status == container.Starting:
		return tools.Health{State: tools.Unknown, Detail: name + " has not yet passed a health check"}, nil
	case state.Health != nil && state.Health.Status == container.Unhealthy:
		return tools.Health{State: tools.Sick, Detail: name + " is unhealthy"}, nil
	case found.RestartCount > 0 && now.Sub(moment(state.StartedAt)) < time.Minute: // a restart by hand sets the count to zero
		return tools.Health{State: tools.Sick, Detail: name + " has crashed again"}, nil
	}
	return tools.Health{State: tools.Healthy, Detail: name + " is running"}, nil
}
