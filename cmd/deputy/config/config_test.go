package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func parse(text string, env map[string]string) (*Config, error) {
	return Parse([]byte(text), "/etc/deputy", func(name string) (string, bool) { value, ok := env[name]; return value, ok })
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	c, err := parse("\ufeff# ${UNSET} in a comment\r\n---\r\nListen: 127.0.0.1:${PORT}\r\ndata-dir: data\r\nverify: {hold: 2 M, timeout: 1d}\r\n"+
		"discord:\r\n  channel: 01100000000000000001\r\nmodel:\r\n  context_tokens: ${TOKENS}\r\npolicy: {read_only: 'True'}\r\nslack:\r\n"+
		"services:\r\n  a: &base {depends_on: b, healthy: 'x{y=\"$${z}\"} < 1'}\r\n  c: {<<: *base, team: web}\r\n", map[string]string{"PORT": "81", "TOKENS": "8192\n", "DATABASE_URL": "postgres://x"})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(c.Listen, c.DataDir, c.Agent.Verify, c.Discord.Channel, c.Model.ContextTokens, c.Policy.ReadOnly, c.Slack,
		c.Production.Services["c"].DependsOn, c.Production.Services["c"].Healthy, c.DatabaseURL.Reveal())
	if want := "127.0.0.1:81 /etc/deputy/data {2m0s 24h0m0s} 01100000000000000001 8192 true <nil> [b] x{y=\"${z}\"} < 1 postgres://x\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"\nslack:\n  bot_tokn: x":                                        `line 3: slack has no setting "bot_tokn"; did you mean bot_token?`,
		"services:\n  a:\n    colour: red":                               `line 3: services.a has no setting "colour"; it takes actions,`,
		"slack:\n  bot_token: ${MISSING}":                                "line 2: the environment variable MISSING is not set",
		"slack:\n  bot_token: $TOKEN":                                    "line 2: write a variable as ${NAME}",
		"slack:\n  bot_token: ${TOKEN:-hunter2}":                         "line 2: write a variable as ${NAME}",
		"slack:\n  bot_token: ${{ secrets.T }}":                          "line 2: write a variable as ${NAME}",
		"verify: {hold: 120}":                                            "line 1: verify.hold must be a duration with a unit",
		"model: {context_tokens: hunter2}":                               "line 1: model.context_tokens must be a number",
		"policy: {high_risk_quorum: 1.5}":                                "must be a whole number",
		"policy: {read_only: maybe}":                                     "must be true or false",
		"listen: a\nLISTEN: b":                                           "line 2: listen is set twice",
		"slack: hunter2":                                                 "line 1: slack must hold settings",
		"listen: [a]":                                                    "line 1: listen must be text",
		"a: b\n\tc: d":                                                   "line 2 is indented with a tab",
		"```yaml\nlisten: a\n```":                                        "line 1 is a Markdown fence",
		"listen:\u00a0a\ncommand: b":                                     "line 1 has a no-break space",
		"\nwebhooks: {alert: {token: ${T}}}":                             "line 2 has a variable inside brackets",
		"listen: a\n---\npolicy: {read_only: on}":                        "keep all settings in one document",
		"routes: " + strings.Repeat("[", 200) + strings.Repeat("]", 200): "nested more than 100 deep",
	} {
		if _, err := parse(text, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q gave %v, want %q", text, err, want)
		}
	}
}

func TestAVariableIsAlwaysOneValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.SampledFrom([]string{"null", "~", "1e3", "a: b\nc: d", "${OTHER}", "*x", "#"}), rapid.StringMatching(`\S.{0,20}\S`)).Draw(t, "value")
		if value = strings.TrimSpace(value); value == "" {
			t.Skip()
		}
		c, err := parse("timezone: ${V}\nverify: {hold: 1s}", map[string]string{"V": value})
		if err != nil || c.Agent.Timezone != value || c.Agent.Verify.Hold != time.Second {
			t.Fatalf("%q became %+v (%v)", value, c, err)
		}
	})
}

func TestEveryPathStartsFromTheFilesFolder(t *testing.T) {
	c, err := parse(`
data_dir: ~/state
runbooks: {dir: books}
sources:
  prometheus: &shared {ca_file: &ca ca.pem}
  loki: {<<: *shared}
  docker: {ca_file: *ca, cert_file: /tls/cert.pem, key_file: ../key.pem}
  kubernetes: {kubeconfig: ~/.kube/config}
services:
  web: {probe: {url: "https://web", ca_file: web.pem}}
`, map[string]string{"HOME": "/home/dana"})
	if err != nil {
		t.Fatal(err)
	}
	s := c.Production.Sources
	got := fmt.Sprintln(c.DataDir, c.Agent.Runbooks.Dir, s.Prometheus.CAFile, s.Loki.CAFile, s.Docker.CAFile, s.Docker.CertFile, s.Docker.KeyFile,
		s.Kubernetes.Kubeconfig, c.Production.Services["web"].Probe.CAFile)
	if want := "/home/dana/state /etc/deputy/books /etc/deputy/ca.pem /etc/deputy/ca.pem /etc/deputy/ca.pem /tls/cert.pem /etc/key.pem " +
		"/home/dana/.kube/config /etc/deputy/web.pem\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}
