package console

import (
	"fmt"
	"slices"

	"deputy/agent"
	"deputy/internal/incident"
)

// Sizes are in the picture's own units.
const (
	graphWidth, nodeWidth, nodeHeight = 384, 116, 30
	rowHeight, perRow, maxNodes       = 62, 3, 12
)

// A graph is the services around an incident, with callers above what they call.
type graph struct {
	Nodes   []node
	Arrows  []arrow
	Height  int
	LeftOut int
}

// A node's role is blamed, alerting or empty. X and Y are its centre.
type node struct {
	Name, Role string
	X, Y       int
}

type arrow struct{ Path, Title string }

func drawGraph(view *agent.View, edges []incident.Edge) (g graph) {
	blamed := ""
	if look := view.LastLook(); look != nil {
		blamed = look.Diagnosis.Service
	}
	names := nearest(append([]string{blamed}, view.Services...), edges)
	g.LeftOut, names = max(0, len(names)-maxNodes), names[:min(len(names), maxNodes)]
	edges = slices.DeleteFunc(slices.Clone(edges), func(e incident.Edge) bool {
		return e.Caller == e.Callee || !slices.Contains(names, e.Caller) || !slices.Contains(names, e.Callee)
	})
	at := map[string]node{}
	for i, row := range rows(names, edges) {
		for j, name := range row {
			n := node{Name: name, X: graphWidth * (2*j + 1) / (2 * len(row)), Y: nodeHeight/2 + 2 + i*rowHeight}
			if name == blamed {
				n.Role = "blamed"
			} else if slices.Contains(view.Services, name) {
				n.Role = "alerting"
			}
			g.Nodes, g.Height, at[name] = append(g.Nodes, n), n.Y+nodeHeight/2+2, n
		}
	}
	for _, e := range edges {
		from, to, reach := at[e.Caller], at[e.Callee], nodeHeight/2
		if to.Y < from.Y { // a call that closes a cycle
			reach = -reach
		}
		g.Arrows = append(g.Arrows, arrow{Title: e.Caller + " calls " + e.Callee,
			Path: fmt.Sprintf("M%d %dC%d %d %d %d %d %d", from.X, from.Y+reach, from.X, from.Y+2*reach, to.X, to.Y-5*reach/2, to.X, to.Y-reach)})
	}
	return g
}

// nearest lists the first services, and then their neighbours by distance.
func nearest(first []string, edges []incident.Edge) (names []string) {
	neighbours := map[string][]string{}
	for _, e := range edges {
		neighbours[e.Caller], neighbours[e.Callee] = append(neighbours[e.Caller], e.Callee), append(neighbours[e.Callee], e.Caller)
	}
	seen := map[string]bool{"": true}
	for queue := slices.Clone(first); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !seen[name] {
			seen[name], names, queue = true, append(names, name), append(queue, neighbours[name]...)
		}
	}
	return names
}

// rows puts each service below all of its callers. A cycle is broken at its first service.
func rows(names []string, edges []incident.Edge) (all [][]string) {
	for left := slices.Clone(names); len(left) > 0; {
		row := slices.DeleteFunc(slices.Clone(left), func(name string) bool {
			return slices.ContainsFunc(edges, func(e incident.Edge) bool { return e.Callee == name && slices.Contains(left, e.Caller) })
		})
		if len(row) == 0 {
			row = []string{left[0]}
		}
		row = row[:min(len(row), perRow)]
		all, left = append(all, row), slices.DeleteFunc(left, func(name string) bool { return slices.Contains(row, name) })
	}
	return all
}
