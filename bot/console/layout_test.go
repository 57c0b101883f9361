package console

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"deputy/agent"
	"deputy/internal/incident"
)

func TestARedirectStaysOnThisSite(t *testing.T) {
	home := &url.URL{Scheme: "https", Host: "deputy.example.com"}
	asBrowsersDo := strings.NewReplacer(`\`, "/", "\t", "", "\n", "", "\r", "")
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.StringMatching(`(/|\\|\t|\n| |\.|:|@|\?|https:|other\.example){0,6}`).Draw(t, "path")
		if to, err := home.Parse(asBrowsersDo.Replace(local(path))); err != nil || to.Host != home.Host {
			t.Fatalf("%q leads to %v: %v", path, to, err)
		}
	})
	if path := "/incidents?state=open&service=a%2Fb"; local(path) != path {
		t.Fatal(local(path))
	}
}

func TestAnyGraphIsDrawnWithoutOverlap(t *testing.T) {
	name := rapid.StringMatching(`[a-p]`)
	edge := rapid.Custom(func(t *rapid.T) incident.Edge {
		return incident.Edge{Caller: name.Draw(t, "caller"), Callee: name.Draw(t, "callee")}
	})
	rapid.Check(t, func(t *rapid.T) {
		g := drawGraph(&agent.View{Incident: incident.Incident{Services: []string{"a"}}}, rapid.SliceOfN(edge, 0, 60).Draw(t, "edges"))
		if len(g.Nodes) > maxNodes || !slices.ContainsFunc(g.Nodes, func(n node) bool { return n.Name == "a" && n.Role == "alerting" }) {
			t.Fatal(g.Nodes)
		}
		for i, n := range g.Nodes {
			clash := func(m node) bool { return m.Name == n.Name || m.Y == n.Y && n.X-m.X < nodeWidth }
			if n.X < nodeWidth/2 || n.X > graphWidth-nodeWidth/2 || n.Y > g.Height || slices.ContainsFunc(g.Nodes[:i], clash) {
				t.Fatal(g.Nodes)
			}
		}
	})
}
