package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/pgtest"
)

// emptyHome is a new user's, with a database to save the built-in one's start.
func emptyHome(t *testing.T) *site {
	s := newSite(t)
	s.Install = deputytest.New(t, "")
	s.Env = append(s.Env, "DATABASE_URL="+pgtest.EmptyURL(t))
	if err := os.Remove(filepath.Join(s.Dir, "deputy.yaml")); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *site) file(name string) string {
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	if err != nil {
		s.t.Fatal(err)
	}
	return string(text)
}

func TestFromInitThroughADrillToTheFirstAction(t *testing.T) {
	for name, start := range platforms {
		t.Run(name, func(t *testing.T) {
			c, s := start(t, chattest.Socket), emptyHome(t)
			want(t, s.Run("init", "--chat", name, "--team-of-one"), strings.ToUpper(name)+"_CHANNEL", "/incident drill")
			s.reconfigure(regexp.MustCompile(`(?m)^`+name+`:\n(  .*\n)+`).FindString(s.file("deputy.yaml")), c.Config()+"\n")
			s.reconfigure("listen: 127.0.0.1:8080", "listen: ${LISTEN}")
			want(t, s.Run("doctor"), "the bot can post in "+c.Channel(), "nobody has a role", "read-only")
			s.serve()

			dana := c.User("dana")
			account := strings.TrimPrefix(dana.Workspace+"/"+dana.ID, "/")
			want(t, c.Command(dana, "whoami").Reply().Text, account)
			s.Run("people", "add", "dana", "--"+name, account)
			s.Run("roles", "grant", "dana", "owner")
			want(t, c.Command(dana, "drill").Reply().Text, "as a drill")
			c.Click(dana, awaitButton(c, "Approve"), "Approve")
			await(c, "DRILL", "Verifying")
			for _, m := range c.Core().Messages() {
				if len(m.Pinged) > 0 {
					t.Errorf("the drill pinged %v: %s", m.Pinged, m.Text)
				}
			}

			for snippet, route := range map[string]string{"alertmanager.yml": "alertmanager", "grafana.yaml": "grafana"} {
				secret := regexp.MustCompile(`credentials: (\w+)`).FindStringSubmatch(s.file("deputy-setup/" + snippet))[1]
				if status, answer := s.Request(http.MethodPost, "/webhooks/"+route, secret, `{"alerts":[{"status":"firing","labels":{"alertname":"Real"}}]}`); status != http.StatusAccepted {
					t.Errorf("the token in %s got %d: %s", snippet, status, answer)
				}
			}

			_, services, _ := strings.Cut(s.file("deputy.yaml"), "# services:")
			s.reconfigure("# services:"+services, "services:"+strings.ReplaceAll(services, "\n# ", "\n"))
			s.reconfigure("read_only: true", "read_only: false")
			want(t, s.Run("doctor"), "its owners can approve what policy allows of: restart", "Warnings: 1.")
		})
	}
}

func TestTheAlertmanagerSnippetLeavesOtherReceiversTheirAlerts(t *testing.T) {
	s := emptyHome(t)
	s.Run("init")
	file := s.Write("alertmanager.yml", strings.NewReplacer("route:\n", "route:\n  receiver: team\n", "receivers:\n", "receivers:\n  - name: team\n  - name: dba\n",
		"# Your own routes go here.", "- {receiver: dba, matchers: [service=db]}").Replace(s.file("deputy-setup/alertmanager.yml")))
	for label, receivers := range map[string]string{"service=cart": "deputy,team", "service=db": "deputy,dba"} {
		out, err := exec.Command(rig.Program(t, "", "amtool"), "config", "routes", "test", "--config.file", file, label).Output()
		if err != nil || strings.TrimSpace(string(out)) != receivers {
			t.Errorf("%s goes to %s (%v), want %s", label, out, err, receivers)
		}
	}
}

func TestInitReplacesNothing(t *testing.T) {
	s := emptyHome(t)
	s.Run("init")
	before := s.file("deputy.yaml")
	if _, said, code := s.Try("init"); code != 1 || !holds(said, "already exists") || s.file("deputy.yaml") != before {
		t.Errorf("a second init exited with %d: %s", code, said)
	}
}
