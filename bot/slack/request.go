package slack

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"deputy/bot/chat"
)

// The payloads here hold only the fields that are used, so that a new block
// type or a changed field elsewhere cannot lose a request.

const saveShortcut = "save_to_timeline"

// An incoming is a request, and the means of answering it.
type incoming struct {
	chat.Request
	trigger     string
	responseURL string
}

// A payload returns nil for what Deputy does not answer.
type payload interface{ request() *incoming }

func user(team, id, name string) chat.User {
	return chat.User{Platform: "slack", Workspace: team, ID: id, Name: name}
}

type command struct {
	Team        string `json:"team_id"`
	User        string `json:"user_id"`
	Name        string `json:"user_name"`
	Channel     string `json:"channel_id"`
	Text        string `json:"text"`
	Trigger     string `json:"trigger_id"`
	ResponseURL string `json:"response_url"`
}

func (c *command) request() *incoming {
	return &incoming{chat.Request{
		ID: c.Trigger, Kind: chat.Command, User: user(c.Team, c.User, c.Name), Place: chat.Place{Channel: c.Channel}, Text: typed(c.Text),
	}, c.Trigger, c.ResponseURL}
}

type interaction struct {
	Type        string
	Trigger     string `json:"trigger_id"`
	ResponseURL string `json:"response_url"`
	Callback    string `json:"callback_id"`
	User        struct {
		ID, Username, Name string
		Team               string `json:"team_id"`
	}
	Channel   struct{ ID string }
	Container struct {
		Channel string `json:"channel_id"`
		Thread  string `json:"thread_ts"`
	}
	Message struct {
		TS, Text, User, Username string
		Thread                   string `json:"thread_ts"`
	}
	Actions []struct {
		ID       string                 `json:"action_id"`
		Selected struct{ Value string } `json:"selected_option"`
	}
	View struct {
		ID       string
		Metadata string `json:"private_metadata"`
		State    struct {
			Values map[string]map[string]struct{ Value string }
		}
	}
}

func (i *interaction) request() *incoming {
	// The payload's own team is where the app is installed, which in a shared channel is not the user's.
	in := &incoming{chat.Request{
		ID: i.Trigger, User: user(i.User.Team, i.User.ID, cmp.Or(i.User.Username, i.User.Name)),
		Place: chat.Place{Channel: cmp.Or(i.Channel.ID, i.Container.Channel)},
	}, i.Trigger, i.ResponseURL}
	if thread := cmp.Or(i.Container.Thread, i.Message.Thread); thread != i.Message.TS {
		in.Place.Thread = thread
	}
	switch {
	case i.Type == "block_actions" && len(i.Actions) > 0:
		parts := strings.SplitN(i.Actions[0].ID, "|", 3)
		if len(parts) < 3 {
			return nil
		}
		in.Kind, in.Verb, in.Target, in.Text = chat.Click, parts[1], parts[2], i.Actions[0].Selected.Value
	case i.Type == "message_action" && i.Callback == saveShortcut:
		in.Kind, in.Text, in.Author = chat.Save, typed(i.Message.Text), i.Message.Username
		if i.Message.User != "" {
			in.Author = "<@" + i.Message.User + ">"
		}
	case i.Type == "view_submission":
		var state formState
		if json.Unmarshal([]byte(i.View.Metadata), &state) != nil {
			return nil
		}
		in.ID, in.Kind, in.Verb, in.Target, in.Place = i.View.ID, chat.Submit, state.Verb, state.ID, state.Place
		in.responseURL, in.Values = state.ResponseURL, map[string]string{}
		for name, block := range i.View.State.Values {
			in.Values[name] = block["value"].Value
		}
	default:
		return nil
	}
	return in
}

type event struct {
	Type, Challenge string
	ID              string `json:"event_id"`
	Team            string `json:"team_id"`
	Shared          bool   `json:"is_ext_shared_channel"`
	Authorizations  []struct {
		User string `json:"user_id"`
	}
	Event struct {
		Type, Subtype, Text, User, Team, Channel string
		Bot                                      string                      `json:"bot_id"`
		Thread                                   string                      `json:"thread_ts"`
		UserTeam                                 string                      `json:"user_team"`
		Profile                                  struct{ Name, Team string } `json:"user_profile"`
	}
}

var leadingMention = regexp.MustCompile(`^\s*<@\w+>`)

func (e *event) request() *incoming {
	m := e.Event
	if m.Type != "app_mention" || m.Bot != "" || m.Subtype == "bot_message" || m.User == "" {
		return nil
	}
	team := cmp.Or(m.UserTeam, m.Profile.Team)
	if !e.Shared {
		team = cmp.Or(team, m.Team, e.Team)
	}
	text := typed(m.Text)
	self := leadingMention.FindString(text)
	for _, a := range e.Authorizations {
		if mention := "<@" + a.User + ">"; strings.Contains(text, mention) {
			self = mention
		}
	}
	return &incoming{Request: chat.Request{
		ID: e.ID, Kind: chat.Mention, User: user(team, m.User, m.Profile.Name), Place: chat.Place{Channel: m.Channel, Thread: m.Thread},
		Text: strings.TrimSpace(strings.Replace(text, self, "", 1)),
	}}
}

var (
	markup   = regexp.MustCompile(`<[^<>]+>`)
	unescape = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&", "\u00a0", " ").Replace
)

// typed undoes Slack's escaping, and its rewriting of links, channels and mentions.
func typed(text string) string {
	return strings.TrimSpace(unescape(markup.ReplaceAllStringFunc(text, func(tag string) string {
		target, label, _ := strings.Cut(tag[1:len(tag)-1], "|")
		switch {
		case strings.HasPrefix(target, "@"):
			return "<" + target + ">"
		case strings.HasPrefix(target, "#"):
			return "#" + cmp.Or(label, target[1:])
		case strings.HasPrefix(target, "!"):
			return cmp.Or(label, "@"+target[1:])
		case !strings.Contains(target, ":"):
			return tag
		case label == "" || strings.HasSuffix(target, label):
			return cmp.Or(label, target)
		}
		return label + " (" + target + ")"
	})))
}
