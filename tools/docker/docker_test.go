package docker

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"

	"deputy/internal/incident"
	"deputy/internal/rig/dockertest"
	"deputy/tools"
)

func sweep(t *testing.T, c Config, services ...string) (*Source, incident.Observation) {
	t.Helper()
	s, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	seen, err := s.Sweep(t.Context(), tools.Scope{Services: services, From: time.Now().Add(-time.Hour), To: time.Now()})
	if err != nil || len(seen.Gaps) > 0 {
		t.Fatal(err, seen.Gaps)
	}
	return s, seen
}

func TestStatesBecomeFindings(t *testing.T) {
	exited := func(code int, ran, ago time.Duration) container.State {
		return container.State{Status: container.StateExited, ExitCode: code, OOMKilled: code == 137, StartedAt: dockertest.Stamp(ran + ago), FinishedAt: dockertest.Stamp(ago)}
	}
	for _, tc := range []struct {
		state  container.State
		want   string
		health tools.HealthState
	}{
		{container.State{}, "", tools.Healthy},
		{exited(0, time.Second, time.Minute), "", tools.Sick},
		{exited(1, time.Hour, 48*time.Hour), "", tools.Sick},
		{exited(0, time.Hour, time.Minute), "its container is stopped: shop-db-1 exited with code 0 [restart] [web]", tools.Sick},
		{exited(137, time.Hour, time.Minute), "it is killed for lack of memory: shop-db-1 is limited to 256 MiB [restart] [web]", tools.Sick},
		{exited(2, time.Hour, time.Minute), "its container has crashed: shop-db-1 exited with code 2; its last line is “panic: boom” [restart] [web]", tools.Sick},
		{container.State{Status: container.StateRestarting, Running: true, Restarting: true, ExitCode: 1}, "it keeps crashing", tools.Sick},
		{container.State{Status: container.StateCreated, Error: "port is already allocated"}, "its container cannot start: port is already allocated", tools.Sick},
		{container.State{Status: container.StatePaused, Running: true, Paused: true}, "its container is paused", tools.Sick},
		{container.State{Health: &container.Health{Status: container.Starting}}, "", tools.Unknown},
		{container.State{Health: &container.Health{Status: container.Unhealthy, FailingStreak: 3, Log: []*container.HealthcheckResult{{Output: "no\nresponse"}}}}, "its health check fails: shop-db-1 failed 3 checks in a row: no response", tools.Sick},
	} {
		engine := dockertest.New(t)
		engine.Up(dockertest.Container{Service: "web", DependsOn: "db:service_healthy:false"})
		engine.Up(dockertest.Container{Service: "db", State: tc.state, Memory: 256 << 20, Log: []string{"ready", "panic: boom"}})
		s, seen := sweep(t, Config{Host: engine.Host}, "web", "db")
		got := ""
		for _, f := range seen.Findings {
			got += fmt.Sprint(f.Fault, ": ", f.Detail, " ", f.Mends, " ", f.Explains)
		}
		health, err := s.Verify(t.Context(), incident.Criterion{Query: "container shop-db-1"}, time.Time{}, time.Now())
		if !strings.HasPrefix(got, tc.want) || tc.want == "" && got != "" || err != nil || health.State != tc.health {
			t.Errorf("got %q and %+v (%v), want %q", got, health, err, tc.want)
		}
	}
}

func TestImagesLogsAndProjects(t *testing.T) {
	for _, tty := range []bool{false, true} {
		engine := dockertest.New(t)
		engine.Up(dockertest.Container{Service: "web", Image: "web:1"})
		engine.Up(dockertest.Container{Service: "web", Image: "web:2", Created: time.Now().Add(-time.Minute), TTY: tty, Log: []string{"Error one", "fine", "ERROR two"}})
		s, seen := sweep(t, Config{Host: engine.Host}, "web")
		if len(seen.Changes) != 1 || seen.Changes[0].Summary != "image web:1 → web:2" || len(seen.Logs) != 3 || strings.Contains(fmt.Sprint(seen), "canary") {
			t.Errorf("got %+v", seen)
		}
		if lines, cut, err := s.Search(t.Context(), tools.Scope{}, "web", "error", 1); err != nil || !cut || len(lines) != 1 || lines[0].Text != "ERROR two" {
			t.Errorf("got %+v, %v, %v", lines, cut, err)
		}
		if _, seen := sweep(t, Config{Host: engine.Host, Projects: []string{"blog"}}, "web"); len(seen.Logs)+len(seen.Changes) > 0 {
			t.Errorf("another project was read: %+v", seen)
		}
	}
}

func TestAnAbsentEngineIsNamed(t *testing.T) {
	s, err := New(Config{Host: filepath.Join(t.TempDir(), "none")})
	if err == nil {
		err = s.Check(t.Context(), nil)
	}
	if incident.CodeOf(err) != incident.CodeUnavailable {
		t.Errorf("got %v", err)
	}
}
