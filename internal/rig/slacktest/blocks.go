package slacktest

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"deputy/internal/rig/chattest"
)

// A node is any object of Block Kit. Its text is a string or another node.
type node struct {
	Type, URL, Value   string
	Text               json.RawMessage
	User               string `json:"user_id"`
	Action             string `json:"action_id"`
	Block              string `json:"block_id"`
	Elements, Options  []node
	Placeholder, Title *node
	Label, Confirm     *node
}

func (n *node) text() string {
	if n == nil {
		return ""
	}
	var s string
	var inner node
	if json.Unmarshal(n.Text, &s) != nil && json.Unmarshal(n.Text, &inner) == nil {
		return inner.text()
	}
	return s
}

var live = regexp.MustCompile(`<[!@#]|<\w+:|\w://|@(here|channel|everyone)`)

// Read returns what a message's JSON shows, and what is wrong with it.
func Read(raw []byte) (m chattest.Message, faults chattest.Faults) {
	var body struct {
		Text   string
		Blocks []node
	}
	err := json.Unmarshal(raw, &body)
	faults.Need(err == nil, "not a message: %v", err)
	faults.Length("text", body.Text, 0, 4000)
	faults.Need(!live.MatchString(body.Text), "live markup in the fallback text %q", body.Text)
	faults.Need(len(body.Blocks) > 0 && len(body.Blocks) <= 50, "%d blocks", len(body.Blocks))
	var text strings.Builder
	actions := map[string]bool{}
	var walk func(nodes []node)
	walk = func(nodes []node) {
		for _, n := range nodes {
			if n.Type == "button" || n.Type == "static_select" {
				faults.Length("action_id", n.Action, 1, 255)
				faults.Need(!actions[n.Action], "action_id %q is repeated", n.Action)
				actions[n.Action] = true
			}
			switch n.Type {
			case "header":
				faults.Length("header", n.text(), 1, 150)
				text.WriteString(n.text() + "\n")
			case "rich_text", "rich_text_list", "rich_text_section", "rich_text_preformatted", "context", "actions":
				most := cmp.Or(map[string]int{"context": 10, "actions": 25}[n.Type], 1000)
				faults.Need(len(n.Elements) > 0 && len(n.Elements) <= most, "%s has %d elements", n.Type, len(n.Elements))
				if walk(n.Elements); !strings.HasSuffix(text.String(), "\n") {
					text.WriteString("\n")
				}
			case "plain_text", "text":
				faults.Length(n.Type, n.text(), 1, map[string]int{"plain_text": 3000, "text": 12000}[n.Type])
				text.WriteString(n.text())
			case "link":
				m.Links = append(m.Links, n.URL)
				text.WriteString(n.text())
			case "user":
				m.Pinged = append(m.Pinged, n.User)
				text.WriteString("@" + n.User)
			case "button":
				faults.Length("button", n.text(), 1, 75)
				if c := n.Confirm; c != nil {
					faults.Length("confirm title", c.Title.text(), 1, 100)
					faults.Length("confirm text", c.text(), 1, 300)
					faults.Length("confirm button", c.Confirm.text(), 1, 30)
				}
				m.Buttons = append(m.Buttons, chattest.Control{Label: n.text(), ID: n.Action, Confirm: n.Confirm.text()})
			case "static_select":
				faults.Length("placeholder", n.Placeholder.text(), 1, 150)
				faults.Need(len(n.Options) > 0 && len(n.Options) <= 100, "%d options", len(n.Options))
				for _, o := range n.Options {
					faults.Length("option", o.text(), 1, 75)
					faults.Length("option value", o.Value, 1, 150)
					m.Choices = append(m.Choices, chattest.Control{Label: o.text(), ID: n.Action, Value: o.Value})
				}
			default:
				faults.Need(false, "the type %q is unknown to this fake", n.Type)
			}
		}
	}
	walk(body.Blocks)
	faults.Length("the blocks together", text.String(), 0, 12000)
	m.Text, m.Raw = strings.TrimSpace(strings.ReplaceAll(text.String(), "\u200b", "")), raw
	return m, faults
}
