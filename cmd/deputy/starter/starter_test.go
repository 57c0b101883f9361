package starter

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"deputy/cmd/deputy/config"
	"deputy/deploy"
)

// written returns what init says, and the configuration as Deputy reads it.
func written(t rapid.TB, dir string, a Answers) (string, *config.Config) {
	var said strings.Builder
	file := filepath.Join(dir, "deputy.yaml")
	if err := errors.Join(a.Check(), Write(&said, a, file)); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(file)
	c, err := config.Parse(text, dir, func(name string) (string, bool) { return "from " + name, true })
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return said.String(), c
}

func typing(lines ...string) Prompt {
	return func(string, bool) (line string, ok bool) {
		if ok = len(lines) > 0; ok {
			line, lines = lines[0], lines[1:]
		}
		return line, ok
	}
}

func TestEveryChoiceGivesAPrivateReadOnlyConfigurationWithNewSecrets(t *testing.T) {
	seen := map[string]bool{}
	for _, chat := range []string{"", "slack", "discord", "none"} {
		for _, model := range []string{"", "dashscope", "ollama"} {
			dir := t.TempDir()
			_, c := written(t, dir, Answers{Chat: chat, Model: model})
			if !c.Policy.ReadOnly || c.Policy.SelfApproval || (c.Slack != nil) != (chat == "slack") || (c.Discord != nil) != (chat == "discord") || (c.Model.Name == "") != (model == "") {
				t.Errorf("%q and %q gave %+v", chat, model, c)
			}
			seen[c.Bot.Webhooks.Alertmanager.Token.Reveal()], seen[c.Bot.Webhooks.Grafana.Token.Reveal()] = true, true
			if manifest, _ := os.ReadFile(filepath.Join(dir, "deputy-setup", "slack-manifest.yaml")); chat == "slack" && string(manifest) != deploy.SlackManifest {
				t.Errorf("the manifest is %q", manifest)
			}
			if err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
				if err == nil && path != dir && info.Mode().Perm()&0o077 != 0 {
					t.Errorf("others can read %s", path)
				}
				return err
			}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if len(seen) != 24 {
		t.Errorf("only %d of 24 tokens differ", len(seen))
	}
}

func TestTheInterviewAsksAgainAfterASlip(t *testing.T) {
	a, complaints := Answers{Loki: "http://loki:3100"}, new(strings.Builder)
	err := a.Interview(complaints, typing("teams", "", "xapp-1", "xoxb-1", "", "#incidents", "https://acme.slack.com/archives/C0123456789",
		" DashScope ", "b", "sk-1", "localhost:9090", "http://localhost:9090/", "", "Y"))
	if err != nil || strings.Count(complaints.String(), "Please") != 4 {
		t.Fatalf("%v\n%s", err, complaints)
	}
	said, c := written(t, t.TempDir(), a)
	got := []string{c.Slack.BotToken.Reveal(), c.Slack.AppToken.Reveal(), c.Slack.Channel, c.Model.BaseURL, c.Production.Sources.Prometheus.URL, c.Production.Sources.Loki.URL}
	if want := "xoxb-1|from SLACK_APP_TOKEN|C0123456789|https://dashscope.aliyuncs.com/compatible-mode/v1|http://localhost:9090|http://loki:3100"; strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
	if !c.Policy.SelfApproval || c.Policy.HighRiskQuorum != 1 || strings.Contains(said, "xoxb-1") {
		t.Errorf("%+v\n%s", c.Policy, said)
	}
	if err := new(Answers).Interview(io.Discard, typing("none")); !errors.Is(err, ErrStopped) {
		t.Errorf("leaving gave %v", err)
	}
}

func TestTheDiscordInviteNamesTheApplication(t *testing.T) {
	said, c := written(t, t.TempDir(), Answers{DiscordApp: "1100000000000000009", Channel: "https://discord.com/channels/1100000000000000005/1100000000000000001"})
	if !strings.Contains(said, "client_id=1100000000000000009&") || c.Discord.Channel != "1100000000000000001" {
		t.Errorf("channel %s\n%s", c.Discord.Channel, said)
	}
}

func TestAWrongFlagIsNamed(t *testing.T) {
	for flag, a := range map[string]Answers{
		"--chat:": {Chat: "teams"}, "--channel:": {Chat: "slack", Channel: "incidents"}, "--channel needs": {Channel: "C0123456789"},
		"--region needs": {Model: "ollama", Region: "beijing"}, "--discord-app needs": {Chat: "slack", DiscordApp: "1100000000000000009"},
		"--public-url:": {PublicURL: "https://a.example\nlisten: 0.0.0.0:80"},
	} {
		if err := a.Check(); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("want %s, got %v", flag, err)
		}
	}
}

func TestWhatIsTypedStaysText(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"${HOME}", "$", "${", `"`, "\nlisten: x", " #", `\`}))
		typed := "x" + strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(r, "typed"), "")
		if _, c := written(r, t.TempDir(), Answers{Chat: "discord", Secrets: map[string]string{"DISCORD_TOKEN": typed}}); c.Discord.Token.Reveal() != typed {
			r.Fatalf("%q became %q", typed, c.Discord.Token.Reveal())
		}
	})
}
