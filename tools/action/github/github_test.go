package github

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"deputy/internal/remote"
	"deputy/internal/rig/githubtest"
	"deputy/tools/action"
	"deputy/tools/github"
)

func TestDispatch(t *testing.T) {
	for name, tc := range map[string]struct {
		path, input string
		then        func(*githubtest.Server)
		says        string
		runs        int
	}{
		"approved":          {says: "/actions/runs/7", runs: 1},
		"enterprise server": {path: "/api/v3", then: func(s *githubtest.Server) { s.Enterprise = true }, says: "dispatched", runs: 1},
		"a push":            {then: func(s *githubtest.Server) { s.Head = "bbbb" }, says: "the target changed since the proposal: main is now at bbbb"},
		"disabled":          {then: func(s *githubtest.Server) { s.Disabled = true }, says: "not applied: The workflow rollback.yml of acme/shop is disabled"},
		"unknown input":     {input: "colour", says: "not applied: GitHub refuses the workflow rollback.yml of acme/shop: Unexpected inputs"},
		"hung up":           {then: func(s *githubtest.Server) { s.HangUp = true }, says: "EOF", runs: 1},
	} {
		t.Run(name, func(t *testing.T) {
			server, inputs := githubtest.New(t), map[string]string{"version": "{to}", "operation": "{operation}"}
			if tc.input != "" {
				inputs[tc.input] = "x"
			}
			source, _ := github.New(github.Config{Endpoint: remote.Endpoint{URL: server.URL + tc.path, Token: githubtest.Token}}, "production", map[string]string{"checkout": "acme/shop"})
			d, err := New(source, "production", action.Configs{"checkout": {"rollback": {Params: map[string]action.Param{"to": {}},
				GitHub: &action.Workflow{File: ".github/workflows/rollback.yml", Inputs: inputs}}}})
			if err != nil {
				t.Fatal(err)
			}
			plan, err := d.Plan(t.Context(), action.Request{Service: "checkout", Name: "rollback", Args: map[string]string{"to": `"{env}`}})
			if err != nil || len(server.Dispatches()) > 0 {
				t.Fatal(err)
			}
			if tc.then != nil {
				tc.then(server)
			}
			result, err := d.Run(t.Context(), plan.Steps[0], "op-1")
			applied, _ := d.Applied(t.Context(), plan.Steps[0], "op-1")
			runs := server.Dispatches()
			if !strings.Contains(fmt.Sprint(result.Detail, err), tc.says) || len(runs) != tc.runs || applied != (tc.runs == 1) ||
				applied && (errors.Is(err, action.ErrNotApplied) || runs[0]["version"] != `"{env}`) {
				t.Errorf("got %+v, %v, runs %v, applied %v", result, err, runs, applied)
			}
		})
	}
}
