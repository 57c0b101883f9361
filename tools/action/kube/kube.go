// Package kube restarts, rolls back and scales Kubernetes workloads.
//
// Each action is one JSON patch. It tests the workload's UID and the field that
// it changes, so the API server refuses it if either moved since approval, and it
// leaves the operation's id in an annotation, so a crash can be settled by a read.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"deputy/internal/incident"
	"deputy/tools/action"
	"deputy/tools/kubernetes"
	"deputy/tools/kubernetes/snapshot"
)

// An Allowance allows actions on every workload that it matches.
type Allowance struct {
	// Actions are any of restart, rollback and scale.
	Actions []string `yaml:"actions"`
	// Selector is a label selector, such as tier=web. Without one, the whole namespace matches.
	Selector string `yaml:"selector"`
	// Namespace defaults to all of the source's.
	action.Workload `yaml:",inline"`
}

// A Driver acts on one cluster.
type Driver struct {
	source  *kubernetes.Source
	configs action.Configs
	named   map[string][]permit // by service
	matched []permit
	writer  writer
}

// A permit is one action that the configuration allows.
type permit struct {
	action.Offer
	target       snapshot.Ref // of which the kind, the namespace or all may be left out
	selector     labels.Selector
	min, max     int32
	ignoreGitOps bool
}

// New checks the services' Kubernetes actions and the allowances, and tells the source which workload is which service.
func New(source *kubernetes.Source, configs action.Configs, allow []Allowance) (d *Driver, err error) {
	d = &Driver{source: source, configs: configs, named: map[string][]permit{}}
	if d.writer, err = newWriter(source.REST); err != nil {
		return nil, fmt.Errorf("sources.kubernetes: %w", err)
	}
	for offer, config := range configs.For(d.Driver()) {
		target := *config.Kubernetes
		target.Name = cmp.Or(target.Name, offer.Service)
		p, err := d.permit(offer, target)
		if err != nil {
			return nil, fmt.Errorf("services.%s.actions.%s: %w", offer.Service, offer.Name, err)
		}
		d.named[offer.Service], source.Names[p.target] = append(d.named[offer.Service], p), offer.Service
	}
	for i, a := range allow {
		if err := d.allow(a); err != nil {
			return nil, fmt.Errorf("sources.kubernetes.allow, entry %d: %w", i+1, err)
		}
	}
	return d, nil
}

func (d *Driver) allow(a Allowance) error {
	selector, err := labels.Parse(a.Selector)
	if err != nil {
		return fmt.Errorf("selector: %w", err)
	} else if len(a.Actions) == 0 {
		return errors.New("list its actions: restart, rollback or scale")
	}
	for _, name := range a.Actions {
		name = strings.ToLower(strings.TrimSpace(name))
		p, err := d.permit(action.Offer{Name: name, Kind: incident.ActionKind(name)}, a.Workload)
		if err != nil {
			return err
		}
		p.selector = selector
		d.matched = append(d.matched, p)
	}
	return nil
}

func (d *Driver) permit(offer action.Offer, c action.Workload) (permit, error) {
	p := permit{Offer: offer, target: snapshot.ParseRef(strings.ToLower(strings.TrimSpace(c.Name))), min: 1, max: 10, ignoreGitOps: c.IgnoreGitOps}
	p.target.Namespace = cmp.Or(strings.ToLower(strings.TrimSpace(c.Namespace)), p.target.Namespace)
	if c.Min != nil {
		p.min = *c.Min
	}
	if c.Max != nil {
		p.max = *c.Max
	}
	switch {
	case p.target.Namespace != "" && !slices.Contains(d.source.Namespaces, p.target.Namespace):
		return p, fmt.Errorf("the namespace %s is not in sources.kubernetes.namespaces", p.target.Namespace)
	case p.min < 0 || p.min > p.max:
		return p, fmt.Errorf("min (%d) must be between 0 and max (%d)", p.min, p.max)
	case len(offer.Params) > 0:
		return p, errors.New("a Kubernetes action has its own params; bound a scale with min and max under kubernetes")
	case offer.Kind == incident.Rollback:
		p.Params = map[string]action.Param{"revision": {Type: "integer", Min: new(1.0), Optional: true}}
	case offer.Kind == incident.Scale:
		p.Params = map[string]action.Param{"replicas": {Type: "integer", Min: new(float64(p.min)), Max: new(float64(p.max)), Optional: true}}
	case offer.Kind != incident.Restart:
		return p, fmt.Errorf("the kind of %q must be restart, rollback or scale", offer.Name)
	}
	return p, nil
}

// Driver is the name that its steps carry.
func (*Driver) Driver() string { return "kubernetes" }

// Candidates names the services that an allowance may match, which the configuration need not list.
func (d *Driver) Candidates(ctx context.Context) ([]string, error) {
	if len(d.matched) == 0 {
		return nil, nil
	}
	return d.source.Workloads(ctx)
}

// A grant is a permit and the workload that it comes to.
type grant struct {
	permit
	*snapshot.Workload
}

// grants returns what may be done to a service now. A service's own action takes the place of an allowance's of the same name.
func (d *Driver) grants(ctx context.Context, service string) (grants []grant, err error) {
	found := map[snapshot.Ref]*snapshot.Workload{}
	find := func(ref snapshot.Ref) (w *snapshot.Workload, err error) {
		if found[ref] == nil {
			found[ref], err = d.source.Find(ctx, ref)
		}
		return found[ref], err
	}
	own := snapshot.ParseRef(strings.ToLower(service))
	var failed error
	for _, p := range d.named[service] {
		w, err := find(p.target)
		if own, failed = p.target, cmp.Or(failed, err); err == nil {
			grants = append(grants, grant{p, w})
		}
	}
	if len(d.matched) == 0 || failed != nil {
		return grants, failed
	}
	w, err := find(own)
	if incident.CodeOf(err) == incident.CodeNotFound || own.Namespace != "" && !slices.Contains(d.source.Namespaces, own.Namespace) {
		return grants, nil // the service runs elsewhere
	} else if err != nil {
		return grants, err
	}
	if name := d.serviceOf(w, service, find); name != service {
		return d.grants(ctx, name)
	}
	for _, p := range d.matched {
		taken := slices.ContainsFunc(grants, func(g grant) bool { return g.Offer.Name == p.Name })
		for name := range d.configs[service] {
			taken = taken || strings.EqualFold(name, p.Name)
		}
		if !taken && p.covers(w) {
			p.Service = service
			grants = append(grants, grant{p, w})
		}
	}
	return grants, nil
}

// serviceOf gives a workload its one name, however it was asked for. Roles, rules, bounds
// and locks all go by that name, so Ledger or deployment/ledger must not get round them.
func (d *Driver) serviceOf(w *snapshot.Workload, asked string, find func(snapshot.Ref) (*snapshot.Workload, error)) string {
	if _, configured := d.configs[asked]; configured {
		return asked
	}
	ref := snapshot.ParseRef(strings.ToLower(asked))
	names := []string{ref.Name, w.Name}
	for _, label := range snapshot.NameLabels {
		names = append(names, w.Meta.Labels[label])
	}
	for _, service := range slices.Sorted(maps.Keys(d.named)) {
		if slices.ContainsFunc(d.named[service], func(p permit) bool {
			return slices.Contains(names, p.target.Name) && same(find, p.target, w)
		}) {
			return service
		}
	}
	for _, name := range []string{ref.Name, w.Namespace + "/" + ref.Name} {
		if same(find, snapshot.ParseRef(name), w) {
			for service := range d.configs {
				if strings.EqualFold(service, name) {
					return service
				}
			}
			return name
		}
	}
	return strings.ToLower(w.Kind) + "/" + w.Namespace + "/" + w.Name
}

func same(find func(snapshot.Ref) (*snapshot.Workload, error), ref snapshot.Ref, w *snapshot.Workload) bool {
	found, err := find(ref)
	return err == nil && found.Ref == w.Ref
}

func (p permit) covers(w *snapshot.Workload) bool {
	fits := func(want, have string) bool { return want == "" || want == have }
	return fits(p.target.Namespace, w.Namespace) && fits(p.target.Kind, w.Kind) && fits(p.target.Name, w.Name) &&
		p.selector.Matches(labels.Set(w.Meta.Labels)) && (p.Kind != incident.Scale || w.Kind != "DaemonSet")
}

func (d *Driver) grant(ctx context.Context, service, name string) (grant, error) {
	grants, err := d.grants(ctx, service)
	if i := slices.IndexFunc(grants, func(g grant) bool { return g.Offer.Name == name }); i >= 0 {
		return grants[i], nil
	}
	return grant{}, cmp.Or(err, incident.Forbidden("The configuration does not allow %s on %s, or its workload is gone.", name, service))
}

// Offers lists what the configuration allows on the service's workload, and says why any would not hold.
func (d *Driver) Offers(ctx context.Context, service string) (offers []action.Offer, err error) {
	grants, err := d.grants(ctx, service)
	for _, g := range grants {
		g.Withheld = d.obstacle(ctx, g)
		offers = append(offers, g.Offer)
	}
	return offers, err
}
