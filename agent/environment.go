package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"deputy/internal/incident"
	"deputy/policy"
	"deputy/tools"
	"deputy/tools/action"
	"deputy/tools/probe"
)

// A Service is an entry of the configuration's services section.
type Service struct {
	// Aliases are other names for it in alerts, changes and commands.
	Aliases   []string `yaml:"aliases"`
	DependsOn []string `yaml:"depends_on"`
	Team      string   `yaml:"team"`
	// Healthy is a PromQL condition. Without it, recovery is judged by a probe or by the alert's own rule.
	Healthy string `yaml:"healthy"`
	// Probe is an address that answers while the service is well.
	Probe *probe.Config `yaml:"probe"`
	// Repository is the owner/name on GitHub whose deployments are this service's changes.
	Repository string `yaml:"repository"`
	// CostPerMinute is what an outage loses, for the headline's estimate.
	CostPerMinute float64                  `yaml:"cost_per_minute"`
	Actions       map[string]action.Config `yaml:"actions"`
}

// An Environment is one estate, with its own sources, services and actions.
type Environment struct {
	Name string
	// Aliases are other values of the env label that mean this environment.
	Aliases  []string
	Services map[string]Service
	Sources  []tools.Source
	// Drivers act beside the HTTP actions that Services declare.
	Drivers []action.Driver
	// Tools are registered after the built-in ones.
	Tools []tools.Tool
	// Attached are the connections behind those tools.
	Attached []tools.Checker

	known    bool
	actions  *action.Catalog
	registry *tools.Registry
	names    map[string]string // a service's name, by its lower-case name or alias
	graph    atomic.Pointer[graph]
}

func (a *Agent) prepare(env *Environment, publisher *action.Publisher) (err error) {
	env.known, env.names = true, map[string]string{}
	configs := action.Configs{}
	for _, name := range slices.Sorted(maps.Keys(env.Services)) {
		configs[name] = env.Services[name].Actions
		for _, alias := range append([]string{name}, env.Services[name].Aliases...) {
			key := strings.ToLower(strings.TrimSpace(alias))
			if other, taken := env.names[key]; taken && other != name {
				return fmt.Errorf("%q names both %s and %s", alias, other, name)
			}
			env.names[key] = name
		}
	}
	drivers := slices.Clone(env.Drivers)
	if publisher != nil {
		drivers = append(drivers, publisher)
	}
	if env.actions, err = action.NewCatalog(env.Name, configs, drivers...); err != nil {
		return err
	}
	env.graph.Store(newGraph(env.configuredEdges()))
	env.registry = new(tools.Registry)
	return env.registry.Register(append(a.builtinTools(env), a.kept(env.Tools)...)...)
}

// Environment returns the one with this name or alias. One that is not configured has no sources and no actions.
func (a *Agent) Environment(name string) *Environment { return findEnvironment(a.Environments, name) }

func findEnvironment(all []*Environment, name string) *Environment {
	name = incident.EnvName(name)
	for _, env := range all {
		if env.Name == name || slices.ContainsFunc(env.Aliases, func(alias string) bool { return incident.EnvName(alias) == name }) {
			return env
		}
	}
	return unknownEnvironment(name)
}

// checkAliases refuses a name that two environments claim, since one's alerts would get the other's actions.
func checkAliases(all []*Environment) error {
	for _, env := range all {
		for _, alias := range append([]string{env.Name}, env.Aliases...) {
			if other := findEnvironment(all, alias); other != env {
				return fmt.Errorf("environments: %q names both %s and %s", alias, other.Name, env.Name)
			}
		}
	}
	return nil
}

// Spelling resolves aliases among some environments. With none named, a service's name changes only if all that know it agree.
func Spelling(all []*Environment) policy.Spelling {
	return func(name, service string) (string, string) {
		if strings.TrimSpace(name) != "" {
			name = findEnvironment(all, name).Name
		}
		var known []string
		for _, env := range all {
			for own, s := range env.Services {
				if (name == "" || name == env.Name) && slices.ContainsFunc(append([]string{own}, s.Aliases...), func(alias string) bool {
					return strings.EqualFold(strings.TrimSpace(alias), strings.TrimSpace(service))
				}) {
					known = append(known, own)
				}
			}
		}
		if known = distinct(known, 2); len(known) == 1 {
			service = known[0]
		}
		return name, service
	}
}

func unknownEnvironment(name string) *Environment {
	env := &Environment{Name: name, actions: new(action.Catalog), registry: new(tools.Registry)}
	env.graph.Store(newGraph(nil))
	return env
}

// Checkers lists every connection that the environment reads through.
func (env *Environment) Checkers() []tools.Checker {
	return append(sourcesOf[tools.Checker](env), env.Attached...)
}

// Known reports whether the environment is in the configuration.
func (env *Environment) Known() bool { return env.known }

// Service returns the configured spelling of a name or alias, or else the name as it is.
func (env *Environment) Service(name string) string {
	name = strings.TrimSpace(name)
	if known, ok := env.names[strings.ToLower(name)]; ok {
		return known
	}
	return name
}

// ServiceNames lists the services that are configured or were discovered, sorted.
func (env *Environment) ServiceNames() []string {
	names := slices.Collect(maps.Keys(env.Services))
	for _, e := range env.graph.Load().edges {
		names = append(names, e.Caller, e.Callee)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// mentioned returns the known services that a text names, in its order.
func (env *Environment) mentioned(text string) []string {
	known := env.ServiceNames()
	var names []string
	for _, word := range words(text) {
		if name := env.Service(word); slices.Contains(known, name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func words(text string) []string {
	list := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return strings.ContainsRune(" \t\r\n,;:!?()[]{}'’\"`*=", r) })
	for i, word := range list {
		list[i] = strings.TrimRight(word, ".")
	}
	return list
}

func (env *Environment) configuredEdges() []incident.Edge {
	var edges []incident.Edge
	for name, service := range env.Services {
		for _, callee := range service.DependsOn {
			edges = append(edges, incident.Edge{Caller: name, Callee: env.Service(callee)})
		}
	}
	return edges
}

// keepMapping refreshes the dependency graph, so that intake never waits for a source.
func (a *Agent) keepMapping(ctx context.Context, env *Environment) {
	for {
		edges, wait := env.configuredEdges(), 5*time.Minute
		for _, mapper := range sourcesOf[tools.Mapper](env) {
			found, err := tools.Retry(ctx, func(ctx context.Context) ([]incident.Edge, error) { return mapper.Edges(ctx, a.DB.Now()) })
			if err != nil {
				// An outage is when the graph is needed most, so keep what was known.
				found, wait = env.graph.Load().edges, 30*time.Second
			}
			for _, e := range found {
				edges = append(edges, incident.Edge{Caller: env.Service(e.Caller), Callee: env.Service(e.Callee)})
			}
		}
		env.graph.Store(newGraph(edges))
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// sourcesOf returns the sources that also implement T.
func sourcesOf[T any](env *Environment) []T {
	var found []T
	for _, source := range env.Sources {
		if t, ok := source.(T); ok {
			found = append(found, t)
		}
	}
	return found
}
