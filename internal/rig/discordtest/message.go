package discordtest

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"deputy/internal/rig/chattest"
)

type body struct {
	Content, Nonce, Title string
	CustomID              string `json:"custom_id"`
	Enforce               bool   `json:"enforce_nonce"`
	Flags                 int
	Mentions              struct{ Parse, Users []string } `json:"allowed_mentions"`
	Embeds                []struct {
		Title, Description string
		Footer             struct{ Text string }
	}
	Components []struct {
		Components []struct {
			Type     int
			Label    string
			CustomID string `json:"custom_id"`
			Options  []struct{ Label, Value string }
		}
	}
}

// Each alternative is one piece of Discord's Markdown. The last is what must never be left bare.
var markdown = regexp.MustCompile("(?s)```\n(.*?)\n```|`([^`]+)`|\\\\([^\\w\\s]|_)|\\]\\((https?://[^)]+)\\)|<(@\\d+)>|\\*\\*|\\[|(?m:^-#? )|(\\w://|@everyone|@here|<[@#]|`)")

var invisible = regexp.MustCompile(`[\x{200b}\x{2061}-\x{2064}]`)

// Read returns what a message's JSON shows, and what is wrong with it.
func Read(raw []byte) (m chattest.Message, faults chattest.Faults) {
	var b body
	err := json.Unmarshal(raw, &b)
	faults.Need(err == nil, "not a message: %v", err)
	faults.Length("content", b.Content, 0, 2000)
	faults.Length("nonce", b.Nonce, 0, 25)
	faults.Need(b.Mentions.Parse != nil && len(b.Mentions.Parse) == 0, "allowed_mentions.parse is not []")
	faults.Need(len(b.Embeds) > 0 && len(b.Components) <= 5, "%d embeds and %d rows", len(b.Embeds), len(b.Components))
	var all, shown string
	for _, e := range b.Embeds {
		faults.Length("title", e.Title, 0, 256)
		faults.Length("description", e.Description, 0, 4096)
		faults.Length("footer", e.Footer.Text, 0, 2048)
		all, shown = all+e.Title+e.Description+e.Footer.Text, shown+e.Title+"\n"+e.Description+"\n"
	}
	faults.Length("the embeds together", all, 1, 6000)
	m.Text = markdown.ReplaceAllStringFunc(shown, func(piece string) string {
		g := markdown.FindStringSubmatch(piece)
		faults.Need(g[6] == "", "live markup %q in %q", piece, shown)
		if g[4] != "" {
			m.Links = append(m.Links, g[4])
		}
		return g[1] + g[2] + g[3] + g[5]
	})
	m.Text, m.Raw = strings.TrimSpace(invisible.ReplaceAllString(m.Text, "")), raw
	m.Pinged = slices.DeleteFunc(b.Mentions.Users, func(id string) bool { return !strings.Contains(b.Content, "<@"+id+">") })
	ids := map[string]bool{}
	for _, row := range b.Components {
		faults.Need(len(row.Components) > 0 && len(row.Components) <= 5, "a row of %d", len(row.Components))
		for _, c := range row.Components {
			faults.Length("custom_id", c.CustomID, 1, 100)
			faults.Need(!ids[c.CustomID] && len(c.Options) <= 25, "%q is repeated or has over 25 options", c.CustomID)
			if ids[c.CustomID] = true; c.Type == 2 {
				faults.Length("label", c.Label, 1, 80)
				m.Buttons = append(m.Buttons, chattest.Control{Label: c.Label, ID: c.CustomID})
			}
			for _, o := range c.Options {
				faults.Length("option", o.Label, 1, 100)
				faults.Length("option value", o.Value, 1, 100)
				m.Choices = append(m.Choices, chattest.Control{Label: o.Label, ID: c.CustomID, Value: o.Value})
			}
		}
	}
	return m, faults
}

// specs keeps Discord's OpenAPI file, once read, for the whole process.
var specs sync.Map

var schemaNames = []string{
	"MessageCreateRequest", "MessageEditRequestPartial", "CreateTextThreadWithMessageRequest", "UpdateThreadRequestPartial",
	"ApplicationCommandUpdateRequest", "IncomingWebhookRequestPartial", "IncomingWebhookUpdateRequestPartial", "CreatePrivateChannelRequest",
	"CreateMessageInteractionCallbackRequest", "UpdateMessageInteractionCallbackRequest", "ModalInteractionCallbackRequest",
}

// loadSpec returns a schema for an object that holds a request under its schema's name.
func loadSpec(path string) (*jsonschema.Resolved, error) {
	if spec, ok := specs.Load(path); ok {
		return spec.(*jsonschema.Resolved), nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	z, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	var file struct {
		Components struct{ Schemas json.RawMessage }
	}
	if err := json.NewDecoder(z).Decode(&file); err != nil {
		return nil, err
	}
	root := &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{}}
	if err := json.Unmarshal([]byte(strings.ReplaceAll(string(file.Components.Schemas), "#/components/schemas/", "#/$defs/")), &root.Defs); err != nil {
		return nil, err
	}
	for _, name := range schemaNames {
		root.Properties[name] = &jsonschema.Schema{Ref: "#/$defs/" + name}
	}
	spec, err := root.Resolve(nil)
	if err == nil {
		specs.Store(path, spec)
	}
	return spec, err
}

// Conforms checks a request against a schema of Discord's OpenAPI file, if that is present.
func (d *Discord) Conforms(schema string, raw []byte) error {
	var value any
	if err := json.Unmarshal(raw, &value); err != nil || d.spec == nil {
		return err
	}
	return d.spec.Validate(object{schema: value})
}
