package docker

import (
	"errors"
	"net/http"
	"testing"

	"deputy/internal/rig/dockertest"
	"deputy/tools/action"
	"deputy/tools/docker"
)

func TestRestart(t *testing.T) {
	unknown := errors.New("unknown")
	for name, tc := range map[string]struct {
		redeployed bool
		hook       func(http.ResponseWriter, func())
		want       error
		restarts   int
	}{
		"approved":   {restarts: 1},
		"redeployed": {redeployed: true, want: action.ErrMoved},
		"forbidden":  {hook: func(w http.ResponseWriter, _ func()) { dockertest.Refuse(w, 403, "denied") }, want: action.ErrNotApplied},
		"hung up":    {hook: func(_ http.ResponseWriter, restart func()) { restart(); panic(http.ErrAbortHandler) }, want: unknown, restarts: 1},
	} {
		t.Run(name, func(t *testing.T) {
			engine := dockertest.New(t)
			engine.OnRestart = tc.hook
			engine.Up(dockertest.Container{Service: "app"})
			source, _ := docker.New(docker.Config{Host: engine.Host})
			d, err := New(source, action.Configs{"web": {"restart": {Docker: &action.Container{Name: "app"}}}})
			if err != nil {
				t.Fatal(err)
			}
			plan, err := d.Plan(t.Context(), action.Request{Service: "web", Name: "restart"})
			if err != nil {
				t.Fatal(err)
			}
			if tc.redeployed {
				engine.Up(dockertest.Container{Service: "app"})
			}
			if _, err = d.Run(t.Context(), plan.Steps[0], "op"); err != nil && !errors.Is(err, action.ErrMoved) && !errors.Is(err, action.ErrNotApplied) {
				err = errors.Join(unknown, err)
			}
			applied, _ := d.Applied(t.Context(), plan.Steps[0], "op")
			if !errors.Is(err, tc.want) || len(engine.Restarted()) != tc.restarts || applied != (tc.restarts == 1) {
				t.Errorf("got %v, restarts %v, applied %v", err, engine.Restarted(), applied)
			}
		})
	}
}
