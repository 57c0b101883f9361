package slack

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"deputy/bot/chat"
	"deputy/deploy"
	"deputy/internal/redact"
	"deputy/internal/rig"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTheShippedManifestAsksForWhatTheAdapterUses(t *testing.T) {
	for _, want := range []string{"bot:\n      - " + strings.Join(scopes, "\n      - ") + "\nsettings:", "callback_id: " + saveShortcut + "\n"} {
		if !strings.Contains(deploy.SlackManifest, want) {
			t.Errorf("deploy/slack-manifest.yaml lacks %q", want)
		}
	}
}

func TestTheManifestPassesSlacksSchema(t *testing.T) {
	var schema jsonschema.Schema
	// Go's regular expressions have no look-ahead, so those patterns are left out.
	lookAhead := regexp.MustCompile(`"pattern":\s*"[^"]*\(\?![^"]*"`)
	spec := lookAhead.ReplaceAll(read(t, rig.Shared(t, "specs", "slack", "manifest.schema.1.0.0.json")), []byte(`"pattern": ""`))
	if err := json.Unmarshal(spec, &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	var manifest any
	if err := yaml.Unmarshal([]byte(deploy.SlackManifest), &manifest); err != nil {
		t.Fatal(err)
	}
	if err := resolved.Validate(manifest); err != nil {
		t.Error(err)
	}
}

func TestAGuestFromAnotherCompanyKeepsTheirOwnTeam(t *testing.T) {
	var events []event
	if err := json.Unmarshal(read(t, rig.Shared(t, "specs", "slack", "samples", "slack_connect_events.json")), &events); err != nil {
		t.Fatal(err)
	}
	want := chat.User{Platform: "slack", Workspace: "ENTERPRISE_ID_ACTOR", ID: "USER_ID_ACTOR"}
	if in := events[0].request(); in.User != want || in.Text != "hey" {
		t.Fatalf("heard %+v", in)
	}
	if events[0].Event.Bot = "B1"; events[0].request() != nil {
		t.Fatal("a bot was heard")
	}
}

func TestTextIsAsItWasTyped(t *testing.T) {
	got := typed("<http://db.example|db.example> <@U1|dana> <#C1|ops> a &amp;lt; b &lt;c&gt; <https://x.example|runbook>")
	if want := "db.example <@U1> #ops a &lt; b <c> runbook (https://x.example)"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestSlacksSignatureVectorIsAccepted(t *testing.T) {
	var v struct {
		Secret          redact.Secret `json:"signing_secret"`
		Signature       string        `json:"valid_signature"`
		Body, Timestamp string
	}
	if err := json.Unmarshal(read(t, rig.Shared(t, "specs", "slack", "signature_vector.json")), &v); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		signedAt, _ := strconv.ParseInt(v.Timestamp, 10, 64)
		time.Sleep(time.Until(time.Unix(signedAt, 0)))
		c, err := New(Config{BotToken: "xoxb-test", SigningSecret: v.Secret, Channel: "C1", APIURL: "http://127.0.0.1/api/"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		r, w := httptest.NewRequest("POST", "/slack/commands", strings.NewReader(v.Body)), httptest.NewRecorder()
		r.Header.Set("X-Slack-Request-Timestamp", v.Timestamp)
		r.Header.Set("X-Slack-Signature", v.Signature)
		c.Routes(chat.HandlerFunc(func(_ context.Context, r chat.Request) chat.Reply {
			return chat.Reply{Card: chat.Notice(r.User.Workspace + "/" + r.User.ID)}
		}))["POST /slack/commands"].ServeHTTP(w, r)
		if !strings.Contains(w.Body.String(), "T1DC2JH3J/U2CERLKJA") {
			t.Fatalf("answered %d %s", w.Code, w.Body)
		}
	})
}
