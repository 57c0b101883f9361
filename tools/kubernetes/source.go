package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"deputy/internal/incident"
	"deputy/tools"
	"deputy/tools/kubernetes/snapshot"
)

// Sweep explains the namespaces as they are now.
func (s *Source) Sweep(ctx context.Context, scope tools.Scope) (incident.Observation, error) {
	snap, gaps, err := s.takeWithLogs(ctx, scope)
	if err != nil {
		return incident.Observation{}, err
	}
	if namespace := scope.Labels["namespace"]; namespace != "" && !slices.Contains(s.Namespaces, namespace) {
		gaps = append(gaps, incident.Gap{Source: s.Name(), Reason: "the alert's namespace, " + namespace + ", is not in sources.kubernetes.namespaces"})
	}
	seen := snap.Observe(scope.From)
	seen.Logs, seen.Gaps = snap.Logs, gaps
	return seen, nil
}

func (s *Source) takeWithLogs(ctx context.Context, scope tools.Scope) (*snapshot.Snapshot, []incident.Gap, error) {
	snap, gaps, err := s.take(ctx)
	if err != nil {
		return nil, nil, err
	}
	if snap.At, snap.Services = cmp.Or(scope.To, time.Now()), scope.Services; !s.logs {
		return snap, gaps, nil
	}
	streams := snap.Logged()
	if len(streams) > maxStreams {
		gaps = append(gaps, incident.Gap{Source: s.Name(), Reason: fmt.Sprintf("only %d of %d containers' logs were read", maxStreams, len(streams)), Cut: true})
		streams = streams[:maxStreams]
	}
	var cut bool
	if snap.Logs, cut, err = s.read(ctx, streams, scope.From, sweepLines); err != nil {
		gaps = append(gaps, incident.Gap{Source: s.Name(), Reason: "some pod logs could not be read: " + err.Error()})
	} else if cut {
		gaps = append(gaps, incident.Gap{Source: s.Name(), Reason: fmt.Sprintf("only the last %d lines of a container's log were read", sweepLines), Cut: true})
	}
	return snap, gaps, nil
}

// Check lists everything that a sweep does, and names what the role lacks.
func (s *Source) Check(ctx context.Context, _ []string) error {
	_, gaps, err := s.take(ctx)
	if i := slices.IndexFunc(gaps, func(g incident.Gap) bool { return !g.Cut }); i >= 0 {
		return errors.New(gaps[i].Reason + "; deploy/kubernetes/rbac.yaml has the roles")
	}
	return err
}

// Edges returns the calls that the workloads' settings imply.
func (s *Source) Edges(ctx context.Context, _ time.Time) ([]incident.Edge, error) {
	snap, _, err := s.take(ctx, "Deployment", "StatefulSet", "DaemonSet", "Service")
	if err != nil {
		return nil, err
	}
	return snap.Edges(), nil
}

// Workloads names the services that run in the namespaces.
func (s *Source) Workloads(ctx context.Context) ([]string, error) {
	snap, _, err := s.take(ctx, snapshot.WorkloadKinds...)
	if err != nil {
		return nil, err
	}
	return snap.Workloads(), nil
}

// Verifies reports whether the criterion is a rollout.
func (*Source) Verifies(kind incident.CriterionKind) bool { return kind == incident.ByRollout }

// Verify reads whether the workload that the criterion names has rolled out.
func (s *Source) Verify(ctx context.Context, c incident.Criterion, _, _ time.Time) (tools.Health, error) {
	ref := snapshot.ParseRef(c.Query)
	if ref.Kind == "" {
		return tools.Health{}, tools.ErrOtherTarget
	}
	w, _, err := s.Get(ctx, ref)
	if err != nil {
		return tools.Health{}, err
	}
	done, state := w.Rollout()
	health := tools.Health{State: tools.Sick, Detail: w.Name + ": " + state}
	if w.Behind || w.Want == 0 {
		health.State = tools.Unknown
	} else if done {
		health.State = tools.Healthy
	}
	return health, nil
}

type statusArgs struct {
	Service string `json:"service" jsonschema:"a workload, node or namespace"`
}

// Tool is workload_status.
func (s *Source) Tool() tools.Tool {
	return tools.New("workload_status", "A Kubernetes workload's rollout, faults, revisions, pods and settings.",
		func(ctx context.Context, scope tools.Scope, in statusArgs) (tools.Result, error) {
			service, err := scope.Service(in.Service)
			if err != nil {
				return tools.Result{}, err
			}
			scope.Services = []string{service}
			snap, gaps, err := s.takeWithLogs(ctx, scope)
			if err != nil {
				return tools.Result{}, err
			}
			result := tools.Result{Origin: incident.Origin{Source: snapshot.Source, Query: "workload_status " + service}, Service: service,
				Text: cmp.Or(snap.Status(service), "No workload named "+service+" was seen.\n")}
			for _, gap := range gaps {
				result.Text += "Not seen: " + gap.Reason + "\n"
			}
			return result, nil
		})
}
