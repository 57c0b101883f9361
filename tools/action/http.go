package action

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
)

// An httpDriver carries out the actions that the configuration declares as HTTP calls.
type httpDriver struct {
	env     string
	actions map[string][]httpAction // by service
}

type httpAction struct {
	offer Offer
	Config
}

func (d *httpDriver) add(offer Offer, c Config) error {
	// A revert that sends {value} gets it from a recorded change, of any key unless it names some.
	if _, own := c.Params["value"]; offer.Kind == incident.Revert && !own && len(offer.Keys) == 0 && slices.Contains(c.HTTP.placeholders(), "value") {
		offer.Keys = []string{"*"}
	}
	names := append(slices.Collect(maps.Keys(c.Params)), "service", "action", "env", "operation")
	if offer.TakesChange() {
		names = append(names, "key", "value")
	}
	for name, call := range map[string]*Call{"http": c.HTTP, "dry_run": c.DryRun, "undo": c.Undo, "applied": c.Applied} {
		method := http.MethodPost
		if name == "applied" {
			method = http.MethodGet
		}
		if call != nil {
			if err := call.prepare(method, names); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if c.DryRun != nil && c.DryRun.definition() == c.HTTP.definition() && maps.Equal(c.DryRun.Headers, c.HTTP.Headers) {
		return errors.New("dry_run is the same request as http, so it would act before approval")
	}
	d.actions[offer.Service] = append(d.actions[offer.Service], httpAction{offer, c})
	return nil
}

func (d *httpDriver) Driver() string { return "http" }

func (d *httpDriver) Offers(_ context.Context, service string) ([]Offer, error) {
	var offers []Offer
	for _, a := range d.actions[service] {
		offers = append(offers, a.offer)
	}
	return offers, nil
}

func (d *httpDriver) find(service, name string) (httpAction, error) {
	for _, a := range d.actions[service] {
		if a.offer.Name == name {
			return a, nil
		}
	}
	return httpAction{}, fmt.Errorf("%w: the configuration no longer allows %s %s", ErrNotApplied, service, name)
}

// call returns the request that a step sends. A revert undoes itself, with the other value.
func (a httpAction) call(undoing bool) *Call {
	if undoing && (a.Undo != nil || !a.offer.TakesChange()) {
		return a.Undo
	}
	return a.HTTP
}

func (d *httpDriver) Plan(_ context.Context, r Request) (incident.Plan, error) {
	a, err := d.find(r.Service, r.Name)
	if err != nil {
		return incident.Plan{}, err
	}
	step := func(args map[string]string, undoing bool) []incident.Step {
		s := incident.Step{Service: r.Service, Name: r.Name, Kind: a.offer.Kind, Driver: d.Driver(), Args: args, Undoing: undoing}
		s.Target = a.call(undoing).target(d.values(a, s, "OPERATION"))
		s.Expect = map[string]string{Definition: a.call(undoing).definition()}
		return []incident.Step{s}
	}
	plan := incident.Plan{Steps: step(r.Args, false)}
	if r.Change != nil {
		plan.Steps[0].Expect[RecordedChange] = r.Change.ID
		if r.Change.New != "" {
			back := maps.Clone(r.Args)
			back["value"] = r.Change.New
			plan.Undo = step(back, true)
		}
	} else if a.Undo != nil {
		plan.Undo = step(r.Args, true)
	}
	return plan, nil
}

func (d *httpDriver) values(a httpAction, s incident.Step, operation string) values {
	v := values{"service": {text: s.Service}, "action": {text: s.Name}, "env": {text: d.env}}
	for name, text := range s.Args {
		v[name] = value{text, slices.Contains([]string{"integer", "number", "boolean"}, a.Params[name].Type)}
	}
	v["operation"] = value{text: operation}
	return v
}

func (d *httpDriver) send(ctx context.Context, a httpAction, call *Call, s incident.Step, operation string) (string, error) {
	args := map[string]any{}
	for name := range s.Args {
		args[name] = "{" + name + "}"
	}
	body := map[string]any{"service": "{service}", "action": "{action}", "env": "{env}", "operation": "{operation}", "args": args}
	answer, err := call.send(ctx, d.values(a, s, operation), body)
	return incident.Shorten(phrase.OneLine(redact.Text(string(answer))), 200), err
}

func (d *httpDriver) DryRun(ctx context.Context, s incident.Step) (string, error) {
	a, err := d.find(s.Service, s.Name)
	if err != nil || a.DryRun == nil {
		return "", err
	}
	said, err := d.send(ctx, a, a.DryRun, s, "dry-run-"+rand.Text())
	if said == "" {
		said = "accepted"
	}
	return said, err
}

func (d *httpDriver) Run(ctx context.Context, s incident.Step, operation string) (Result, error) {
	a, err := d.find(s.Service, s.Name)
	if err != nil {
		return Result{}, err
	}
	call := a.call(s.Undoing)
	if call == nil || call.definition() != s.Expect[Definition] {
		return Result{}, fmt.Errorf("%w: its configuration was edited", ErrMoved)
	}
	said, err := d.send(ctx, a, call, s, operation)
	return Result{Detail: said}, err
}

func (d *httpDriver) Applied(ctx context.Context, s incident.Step, operation string) (bool, error) {
	a, err := d.find(s.Service, s.Name)
	if err != nil || a.Applied == nil {
		return false, err
	}
	_, err = d.send(ctx, a, a.Applied, s, operation)
	return err == nil, err
}
