// Package github dispatches GitHub Actions workflows. GitHub has no idempotency
// key, so a dispatch is sent once, and after a crash it is only looked for.
package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	api "github.com/google/go-github/v93/github"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/tools/action"
	"deputy/tools/github"
)

// A Driver dispatches one environment's workflows.
type Driver struct {
	env       string
	client    *api.Client
	workflows map[string][]workflow // by service
	// runDetails asks for the run's address, which an older Enterprise Server refuses.
	runDetails bool
}

type workflow struct {
	offer action.Offer
	repo  github.Repository
	action.Workflow
}

var (
	placeholder = regexp.MustCompile(`\{(\w+)\}`)
	fileName    = regexp.MustCompile(`^\w[\w.-]*\.ya?ml$`)
)

// New checks the services' GitHub actions.
func New(source *github.Source, env string, configs action.Configs) (*Driver, error) {
	client, err := source.Config.Client(true)
	d := &Driver{env, client, map[string][]workflow{}, !strings.Contains(source.Config.URL, "/api/v3")}
	for offer, config := range configs.For(d.Driver()) {
		w := workflow{offer, source.Repositories[offer.Service], *config.GitHub}
		if err := w.prepare(); err != nil {
			return nil, fmt.Errorf("services.%s.actions.%s: %w", offer.Service, offer.Name, err)
		}
		d.workflows[offer.Service] = append(d.workflows[offer.Service], w)
	}
	return d, err
}

func (w *workflow) prepare() (err error) {
	if w.Repository != "" || w.repo.Name == "" {
		if w.repo, err = github.ParseRepository(w.Repository); err != nil {
			return err
		}
	}
	if w.File = path.Base(strings.TrimSpace(w.File)); !fileName.MatchString(w.File) {
		return errors.New("workflow must be a file's name, such as rollback.yml")
	}
	names := slices.Collect(maps.Keys(w.offer.Params))
	if w.offer.TakesChange() {
		names = append(names, "key", "value")
	}
	if w.Inputs == nil {
		w.Inputs = map[string]string{}
		for _, name := range names {
			w.Inputs[name] = "{" + name + "}"
		}
	}
	if len(w.Inputs) > 25 {
		return errors.New("a workflow takes at most 25 inputs")
	}
	for input, text := range w.Inputs {
		for _, m := range placeholder.FindAllStringSubmatch(text, -1) {
			if !slices.Contains(append(names, "service", "env", "operation"), m[1]) {
				return fmt.Errorf("inputs.%s: %s is not one of the action's params, {service}, {env} or {operation}", input, m[0])
			}
		}
	}
	return nil
}

// Driver is the name that its steps carry.
func (*Driver) Driver() string { return "github" }

// Offers lists the service's workflows.
func (d *Driver) Offers(_ context.Context, service string) (offers []action.Offer, _ error) {
	for _, w := range d.workflows[service] {
		offers = append(offers, w.offer)
	}
	return offers, nil
}

func (d *Driver) find(service, name string) (workflow, error) {
	for _, w := range d.workflows[service] {
		if w.offer.Name == name {
			return w, nil
		}
	}
	return workflow{}, incident.Forbidden("The configuration no longer allows %s %s.", service, name)
}

func (d *Driver) inputs(w workflow, args map[string]string, operation string) map[string]any {
	values := map[string]string{"service": w.offer.Service, "env": d.env}
	maps.Copy(values, args)
	values["operation"] = operation
	filled := map[string]any{}
	for name, text := range w.Inputs {
		filled[name] = placeholder.ReplaceAllStringFunc(text, func(found string) string { return values[found[1:len(found)-1]] })
	}
	return filled
}

// resolve reads the workflow and its ref as they are now, and spells the step out.
func (d *Driver) resolve(ctx context.Context, service, name string, args map[string]string) (w workflow, step incident.Step, err error) {
	if w, err = d.find(service, name); err != nil {
		return w, step, err
	}
	found, _, err := d.client.Actions.GetWorkflowByFileName(ctx, w.repo.Owner, w.repo.Name, w.File)
	if err != nil {
		return w, step, github.Explain(err, w.String())
	} else if found.GetState() != "active" {
		return w, step, incident.Conflict("The %s is disabled. Enable it on its Actions page.", w)
	}
	if w.Ref == "" {
		repo, _, err := d.client.Repositories.Get(ctx, w.repo.Owner, w.repo.Name)
		if w.Ref = repo.GetDefaultBranch(); err != nil {
			return w, step, github.Explain(err, "repository "+w.repo.String())
		}
	}
	sha, _, err := d.client.Repositories.GetCommitSHA1(ctx, w.repo.Owner, w.repo.Name, w.Ref, "")
	if err != nil {
		return w, step, github.Explain(err, "ref "+w.Ref+" of "+w.repo.String())
	}
	step = incident.Step{Service: service, Name: name, Kind: w.offer.Kind, Driver: d.Driver(), Args: args, Target: w.String() + " on " + w.Ref,
		Expect: map[string]string{w.Ref: sha[:min(len(sha), 12)]}}
	inputs := d.inputs(w, args, "OPERATION")
	for _, input := range slices.Sorted(maps.Keys(inputs)) {
		step.Target += fmt.Sprintf(", %s=%s", input, redact.Value(input, fmt.Sprint(inputs[input])))
	}
	return w, step, nil
}

func (w workflow) String() string { return "workflow " + w.File + " of " + w.repo.String() }

// Plan pins the commit whose workflow will run.
func (d *Driver) Plan(ctx context.Context, r action.Request) (incident.Plan, error) {
	_, step, err := d.resolve(ctx, r.Service, r.Name, r.Args)
	if err != nil {
		return incident.Plan{}, err
	} else if r.Change != nil {
		step.Expect[action.RecordedChange] = r.Change.ID
	}
	return incident.Plan{Steps: []incident.Step{step}}, nil
}

// DryRun has nothing to add: GitHub offers none, and Plan has found the workflow.
func (*Driver) DryRun(context.Context, incident.Step) (string, error) { return "", nil }

// Run dispatches the workflow once, unless its ref or configuration has moved.
func (d *Driver) Run(ctx context.Context, step incident.Step, operation string) (result action.Result, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	w, now, err := d.resolve(ctx, step.Service, step.Name, step.Args)
	switch {
	case err != nil:
		return result, fmt.Errorf("%w: %w", action.ErrNotApplied, err)
	case now.Target != step.Target:
		return result, fmt.Errorf("%w: its configuration was edited", action.ErrMoved)
	case now.Expect[w.Ref] != step.Expect[w.Ref]:
		return result, fmt.Errorf("%w: %s is now at %s", action.ErrMoved, w.Ref, now.Expect[w.Ref])
	}
	event := api.CreateWorkflowDispatchEventRequest{Ref: w.Ref, Inputs: d.inputs(w, step.Args, operation)}
	if d.runDetails {
		event.ReturnRunDetails = new(true)
	}
	err = action.Classify(ctx, func(ctx context.Context) error {
		run, _, err := d.client.Actions.CreateWorkflowDispatchEventByFileName(ctx, w.repo.Owner, w.repo.Name, w.File, event)
		if err == nil {
			result.Detail = cmp.Or(run.GetHTMLURL(), "dispatched")
		}
		return err
	})
	if github.Status(err)/100 == 4 {
		err = fmt.Errorf("%w: %w", action.ErrNotApplied, github.Explain(err, "the "+w.String()))
	}
	return result, err
}

// Applied looks for a run whose name holds the operation's id, which a workflow can arrange with run-name.
func (d *Driver) Applied(ctx context.Context, step incident.Step, operation string) (bool, error) {
	w, err := d.find(step.Service, step.Name)
	if err != nil {
		return false, err
	}
	runs, _, err := d.client.Actions.ListWorkflowRunsByFileName(ctx, w.repo.Owner, w.repo.Name, w.File, &api.ListWorkflowRunsOptions{Event: "workflow_dispatch"})
	if err != nil {
		return false, github.Explain(err, w.String())
	}
	return slices.ContainsFunc(runs.WorkflowRuns, func(run *api.WorkflowRun) bool { return strings.Contains(run.GetDisplayTitle(), operation) }), nil
}
