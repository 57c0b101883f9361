package slack

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"deputy/bot/chat"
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

func TestTheShippedManifestIsCurrent(t *testing.T) {
	if want := Manifest("", ""); string(read(t, filepath.Join(rig.Root(t), "deploy", "slack-manifest.yaml"))) != want {
		t.Fatalf("deploy/slack-manifest.yaml should be:\n%s", want)
	}
}

func TestManifestsPassSlacksSchema(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(read(t, rig.Shared(t, "specs", "slack", "manifest.schema.1.0.0.json")), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, url := range []string{"", "https://deputy.example.com/"} {
		var manifest any
		if err := yaml.Unmarshal([]byte(Manifest("incident", url)), &manifest); err != nil {
			t.Fatal(err)
		}
		if err := resolved.Validate(manifest); err != nil {
			t.Errorf("public URL %q: %v", url, err)
		}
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
