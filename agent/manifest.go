package agent

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"deputy/policy"
)

// A Manifest says what Deputy can read for someone. It is drawn from the registries.
type Manifest struct {
	Name         string       `json:"name"`
	Environments []string     `json:"environments"`
	Tools        []Capability `json:"tools"`
}

// A Capability is one tool, and where it can be called.
type Capability struct {
	Name         string          `json:"name"`
	Description  string          `json:"description"`
	Schema       json.RawMessage `json:"input_schema" doc:"A JSON Schema of the arguments"`
	ReadOnly     bool            `json:"read_only"`
	Roles        []string        `json:"roles,omitempty" doc:"If any, the caller must hold one"`
	Environments []string        `json:"environments"`
}

// Manifest lists the tools of every environment that the actor's roles reach.
func (a *Agent) Manifest(ctx context.Context, actor policy.Actor) (Manifest, error) {
	m := Manifest{Name: "deputy", Environments: []string{}, Tools: []Capability{}}
	p, err := policy.Member(ctx, a.DB.DB, actor)
	if err != nil {
		return m, err
	}
	for _, env := range a.Environments {
		m.Environments = append(m.Environments, env.Name)
		for _, t := range env.registry.For(p.Roles(env.Name)).List() {
			i := slices.IndexFunc(m.Tools, func(c Capability) bool { return c.Name == t.Name })
			if i < 0 {
				schema, err := json.Marshal(t.Schema)
				if err != nil {
					return m, err
				}
				i, m.Tools = len(m.Tools), append(m.Tools, Capability{Name: t.Name, Description: t.Description, Schema: schema, ReadOnly: true, Roles: t.Roles})
			}
			m.Tools[i].Environments = append(m.Tools[i].Environments, env.Name)
		}
	}
	return m, nil
}

// KeepMapping keeps the dependency graphs fresh until ctx ends, for a process that calls tools and runs no jobs.
func (a *Agent) KeepMapping(ctx context.Context) {
	var wg sync.WaitGroup
	for _, env := range a.Environments {
		wg.Go(func() { a.keepMapping(ctx, env) })
	}
	wg.Wait()
}
