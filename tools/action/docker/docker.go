// Package docker restarts containers. It names one by its id, which a new
// deployment does not inherit, so the restart cannot reach what was not approved.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"deputy/internal/incident"
	"deputy/tools/action"
	"deputy/tools/docker"
)

// Keys of Step.Expect, worded for the card.
const itsID, itsStart = "its id", "its last start"

// A Driver acts on one engine.
type Driver struct {
	source     *docker.Source
	engine     *client.Client
	offers     map[string][]action.Offer
	containers map[[2]string]string // by service and action
}

// New checks the services' Docker actions, and tells the source which container is which service.
func New(source *docker.Source, configs action.Configs) (*Driver, error) {
	engine, err := source.Config.Client()
	d := &Driver{source, engine, map[string][]action.Offer{}, map[[2]string]string{}}
	for offer, config := range configs.For(d.Driver()) {
		if offer.Kind != incident.Restart || len(offer.Params) > 0 {
			return nil, fmt.Errorf("services.%s.actions.%s: a Docker action is a restart with no params; set kind: restart", offer.Service, offer.Name)
		}
		name := cmp.Or(strings.TrimSpace(config.Docker.Name), offer.Service)
		d.offers[offer.Service] = append(d.offers[offer.Service], offer)
		d.containers[[2]string{offer.Service, offer.Name}], source.Names[name] = name, offer.Service
	}
	return d, err
}

// Driver is the name that its steps carry.
func (*Driver) Driver() string { return "docker" }

// Offers lists the service's restarts.
func (d *Driver) Offers(_ context.Context, service string) ([]action.Offer, error) {
	return d.offers[service], nil
}

func (d *Driver) find(ctx context.Context, service, name string) (container.InspectResponse, error) {
	target, allowed := d.containers[[2]string{service, name}]
	if !allowed {
		return container.InspectResponse{}, incident.Forbidden("The configuration no longer allows %s %s.", service, name)
	}
	c, err := d.source.Find(ctx, target)
	if err == nil && c.State.Paused {
		return c, incident.Conflict("The container %s is paused, which someone did on purpose. Resume it: docker unpause %[1]s", nameOf(c))
	}
	return c, err
}

func nameOf(c container.InspectResponse) string { return strings.TrimPrefix(c.Name, "/") }

func shortID(c container.InspectResponse) string { return c.ID[:min(len(c.ID), 12)] }

// Plan pins the container.
func (d *Driver) Plan(ctx context.Context, r action.Request) (incident.Plan, error) {
	c, err := d.find(ctx, r.Service, r.Name)
	if err != nil {
		return incident.Plan{}, err
	}
	step := incident.Step{Service: r.Service, Name: r.Name, Kind: incident.Restart, Driver: d.Driver(), Target: docker.TargetPrefix + nameOf(c),
		Expect: map[string]string{itsID: shortID(c)}}
	// A crash loop changes the start by itself, and so may an earlier step.
	if c.RestartCount == 0 && len(r.Earlier) == 0 {
		step.Expect[itsStart] = c.State.StartedAt
	}
	return incident.Plan{Steps: []incident.Step{step}, Criteria: []incident.Criterion{{Kind: incident.ByRollout, Service: r.Service, Query: step.Target}}}, nil
}

func (d *Driver) approved(ctx context.Context, step incident.Step) (container.InspectResponse, error) {
	c, err := d.find(ctx, step.Service, step.Name)
	switch start, pinned := step.Expect[itsStart]; {
	case incident.CodeOf(err) == incident.CodeNotFound, err == nil && shortID(c) != step.Expect[itsID]:
		return c, fmt.Errorf("%w: the %s was removed or replaced", action.ErrMoved, step.Target)
	case err != nil:
		return c, fmt.Errorf("%w: %w", action.ErrNotApplied, err)
	case pinned && c.State.StartedAt != start:
		return c, fmt.Errorf("%w: the %s has already started again", action.ErrMoved, step.Target)
	}
	return c, nil
}

// DryRun only looks, as the engine has no dry run.
func (d *Driver) DryRun(ctx context.Context, step incident.Step) (string, error) {
	c, err := d.approved(ctx, step)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s is %s, on the image %s", nameOf(c), c.State.Status, c.Config.Image), nil
}

// Run restarts the container once.
func (d *Driver) Run(ctx context.Context, step incident.Step, _ string) (action.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	c, err := d.approved(ctx, step)
	if err != nil {
		return action.Result{}, err
	}
	err = action.Classify(ctx, func(ctx context.Context) error {
		_, err := d.engine.ContainerRestart(ctx, c.ID, client.ContainerRestartOptions{})
		return err
	})
	switch {
	case err == nil:
		return action.Result{Detail: "restarted " + nameOf(c)}, nil
	case errors.Is(err, action.ErrNotApplied):
	case errdefs.IsNotFound(err):
		err = fmt.Errorf("%w: the %s was removed", action.ErrMoved, step.Target)
	case errdefs.IsPermissionDenied(err), errdefs.IsUnauthorized(err), errdefs.IsConflict(err):
		err = fmt.Errorf("%w: %w", action.ErrNotApplied, docker.Explain(err))
	}
	return action.Result{}, err
}

// Applied reports whether the container has been started by hand since the proposal. One that was in a crash loop cannot show that.
func (d *Driver) Applied(ctx context.Context, step incident.Step, _ string) (bool, error) {
	c, err := d.source.Inspect(ctx, step.Expect[itsID])
	start, pinned := step.Expect[itsStart]
	return err == nil && pinned && c.State.StartedAt != start && c.RestartCount == 0, err
}
