package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

// maxSteps keeps a plan short enough to read before approving it.
const maxSteps = 5

// A Catalog is every action that one environment allows. The zero Catalog allows none.
type Catalog struct {
	drivers []Driver
	plans   map[string][]planned // by service
}

type planned struct {
	Offer
	steps []Choice
}

// Configs holds the configured actions, by service and then by name.
type Configs map[string]map[string]Config

// NewCatalog joins the configured HTTP actions and plans with other drivers' actions.
func NewCatalog(env string, configs Configs, drivers ...Driver) (*Catalog, error) {
	calls := &httpDriver{env: env, actions: map[string][]httpAction{}}
	c := &Catalog{drivers: append([]Driver{calls}, drivers...), plans: map[string][]planned{}}
	for service, actions := range configs {
		for _, name := range slices.Sorted(maps.Keys(actions)) {
			config := actions[name]
			offer, err := config.Offer(service, name)
			switch by := config.carriers(); {
			case err != nil:
			case len(by) != 1:
				err = errors.New("give it exactly one of http, kubernetes, docker, github and steps; an empty one is written {}")
			case config.HTTP != nil:
				err = calls.add(offer, config)
			case config.Steps != nil:
				err = c.addPlan(offer, config.Steps)
			case config.DryRun != nil || config.Undo != nil || config.Applied != nil:
				err = fmt.Errorf("dry_run, undo and applied go with http, not with %s", by[0])
			case !slices.ContainsFunc(drivers, func(d Driver) bool { return d.Driver() == by[0] }):
				err = fmt.Errorf("it needs sources.%s in the same environment", by[0])
			}
			if err != nil {
				return nil, fmt.Errorf("services.%s.actions.%s: %w", service, name, err)
			}
		}
	}
	return c, nil
}

func (c *Catalog) addPlan(offer Offer, steps []string) error {
	if len(steps) == 0 || len(steps) > maxSteps {
		return fmt.Errorf("a plan has 1 to %d steps", maxSteps)
	}
	p := planned{Offer: offer}
	for _, text := range steps {
		step, err := ParseChoice(text)
		if err != nil {
			return err
		}
		p.steps = append(p.steps, step)
	}
	c.plans[offer.Service] = append(c.plans[offer.Service], p)
	return nil
}

// Offers lists a service's actions, plans first. With an error it still lists those of the other drivers.
func (c *Catalog) Offers(ctx context.Context, service string) ([]Offer, error) {
	var offers []Offer
	for _, p := range c.plans[service] {
		offers = append(offers, p.Offer)
	}
	var failed error
	for _, d := range c.drivers {
		more, err := d.Offers(ctx, service)
		offers, failed = append(offers, more...), cmp.Or(failed, err)
	}
	return offers, failed
}

// Plan resolves a choice to absolute values. Changes are the recent ones, which a revert may take back.
func (c *Catalog) Plan(ctx context.Context, choice Choice, changes []incident.Change) (incident.Plan, error) {
	steps := []Choice{choice}
	for _, p := range c.plans[choice.Service] {
		if strings.EqualFold(p.Name, choice.Name) {
			if _, err := p.arguments(choice.Args); err != nil {
				return incident.Plan{}, err
			}
			steps = p.steps
		}
	}
	var plan incident.Plan
	for _, step := range steps {
		part, err := c.planStep(ctx, step, changes, plan.Steps)
		if err != nil {
			return incident.Plan{}, err
		}
		plan.Steps = append(plan.Steps, part.Steps...)
		plan.Undo = append(part.Undo, plan.Undo...) // last done, first undone
		plan.Criteria = append(plan.Criteria, part.Criteria...)
	}
	return plan, nil
}

func (c *Catalog) planStep(ctx context.Context, choice Choice, changes []incident.Change, earlier []incident.Step) (incident.Plan, error) {
	var names []string
	var failed error
	for _, d := range c.drivers {
		offers, err := d.Offers(ctx, choice.Service)
		failed = cmp.Or(failed, err)
		for _, offer := range offers {
			if names = append(names, offer.Name); !strings.EqualFold(offer.Name, choice.Name) {
				continue
			}
			r, err := offer.request(choice.Args, changes)
			if err != nil {
				return incident.Plan{}, err
			}
			r.Earlier = earlier
			return d.Plan(ctx, r)
		}
	}
	switch {
	case failed != nil:
		return incident.Plan{}, failed
	case len(names) == 0:
		return incident.Plan{}, incident.NotFound("The configuration allows no actions on %s in this environment.", choice.Service)
	}
	return incident.Plan{}, incident.NotFound("%s has no action %q. It has %s.", choice.Service, choice.Name, strings.Join(names, ", "))
}

func (o Offer) request(given map[string]string, changes []incident.Change) (r Request, err error) {
	if o.Withheld != "" {
		return r, incident.Conflict("%s", o.Withheld)
	}
	r.Service, r.Name = o.Service, o.Name
	if o.TakesChange() {
		given = maps.Clone(given)
		key := given["key"]
		delete(given, "key")
		for _, change := range o.revertible(changes) {
			if key == "" || strings.EqualFold(key, change.Key) {
				r.Change = &change
				break
			}
		}
		if r.Change == nil {
			return r, incident.NotFound("No recent flag or setting change %s of %s has an old value that Deputy can put back.", key, o.Service)
		}
	}
	if r.Args, err = o.arguments(given); err == nil && r.Change != nil {
		r.Args["key"], r.Args["value"] = r.Change.Key, r.Change.Old
	}
	return r, err
}

// TakesChange reports whether the action gets its key and value from a recorded change.
func (o Offer) TakesChange() bool { return o.Kind == incident.Revert && len(o.Keys) > 0 }

// revertible returns the latest change of each key that the offer can take back, newest first.
func (o Offer) revertible(changes []incident.Change) []incident.Change {
	changes = slices.Clone(changes)
	slices.SortStableFunc(changes, func(a, b incident.Change) int { return b.At.Compare(a.At) })
	seen := map[string]bool{}
	return slices.DeleteFunc(changes, func(c incident.Change) bool {
		if c.Service != o.Service || c.Key == "" || seen[c.Key] {
			return true
		}
		seen[c.Key] = true
		allowed := slices.ContainsFunc(o.Keys, func(pattern string) bool {
			ok, _ := path.Match(pattern, c.Key)
			return ok || pattern == "*"
		})
		// A masked value would be written back as its placeholder.
		return !allowed || c.Kind == incident.Deploy || c.Old == "" || redact.Masked(c.Old) || redact.Masked(c.New)
	})
}

// DryRun tries each step without effect. It stops at the first that the target would refuse.
func (c *Catalog) DryRun(ctx context.Context, plan incident.Plan) (string, error) {
	var said []string
	for i, step := range plan.Steps {
		// A later write to the same target expects what has not happened yet.
		if slices.ContainsFunc(plan.Steps[:i], func(s incident.Step) bool { return s.Target == step.Target }) {
			continue
		}
		d, err := c.Driver(step)
		if err != nil {
			return "", err
		}
		text, err := d.DryRun(ctx, step)
		if err != nil {
			return "", incident.Conflict("The dry run of %s failed: %s", step, redact.Text(err.Error()))
		}
		if text != "" {
			said = append(said, redact.Text(text))
		}
	}
	return strings.Join(said, "; "), nil
}

// Driver returns the driver that carries out a step.
func (c *Catalog) Driver(step incident.Step) (Driver, error) {
	for _, d := range c.drivers {
		if d.Driver() == step.Driver {
			return d, nil
		}
	}
	return nil, fmt.Errorf("%w: the configuration no longer has %s actions", ErrNotApplied, step.Driver)
}
