package agent

import (
	"cmp"
	"slices"

	"deputy/internal/incident"
)

// A graph says which service calls which. It never changes once built.
type graph struct {
	edges            []incident.Edge
	callers, callees map[string][]string
}

func newGraph(edges []incident.Edge) *graph {
	edges = slices.Clone(edges)
	slices.SortFunc(edges, func(a, b incident.Edge) int {
		return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Callee, b.Callee))
	})
	g := &graph{edges: slices.Compact(edges), callers: map[string][]string{}, callees: map[string][]string{}}
	for _, e := range g.edges {
		g.callees[e.Caller] = append(g.callees[e.Caller], e.Callee)
		g.callers[e.Callee] = append(g.callers[e.Callee], e.Caller)
	}
	return g
}

// reach lists what can be reached from some services, nearest first and without them.
func reach(next map[string][]string, from ...string) []string {
	seen := map[string]bool{}
	for _, name := range from {
		seen[name] = true
	}
	queue := slices.Clone(from)
	for i := 0; i < len(queue); i++ {
		for _, name := range next[queue[i]] {
			if !seen[name] {
				seen[name], queue = true, append(queue, name)
			}
		}
	}
	return queue[len(from):]
}

func (g *graph) dependents(of ...string) []string { return reach(g.callers, of...) }

func (g *graph) dependencies(of ...string) []string { return reach(g.callees, of...) }

// siblings lists the services that call something that this one calls.
func (g *graph) siblings(of string) []string {
	var names []string
	for _, callee := range g.callees[of] {
		names = append(names, g.callers[callee]...)
	}
	return names
}

// distinct drops repeats and empty names, keeps the order, and stops at limit.
func distinct(names []string, limit int) []string {
	seen, kept := map[string]bool{"": true}, []string{}
	for _, name := range names {
		if !seen[name] && len(kept) < limit {
			seen[name], kept = true, append(kept, name)
		}
	}
	return kept
}
