package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"deputy/bot/chat"
)

// The payloads here hold only the fields that are used, so that a new component
// type or a changed field elsewhere cannot lose a request.

type account struct {
	ID, Username string
	Bot          bool
}

func (a account) user() chat.User { return chat.User{Platform: "discord", ID: a.ID, Name: a.Username} }

type channel struct {
	ID     string
	Type   discordgo.ChannelType
	Parent string `json:"parent_id"`
}

// place minds that an ordinary channel has a parent too: its category.
func (c channel) place() chat.Place {
	if (&discordgo.Channel{Type: c.Type}).IsThread() {
		return chat.Place{Channel: c.Parent, Thread: c.ID}
	}
	return chat.Place{Channel: c.ID}
}

type posted struct {
	ID, Content string
	Channel     string `json:"channel_id"`
	Author      account
	Mentions    []account
	Embeds      []struct {
		Title, Description string
		Footer             struct{ Text string }
	}
}

type option struct {
	Name    string
	Value   string
	Options []option
}

type interaction struct {
	ID, Token   string
	Application string `json:"application_id"`
	Type        discordgo.InteractionType
	ChannelID   string `json:"channel_id"`
	Channel     channel
	Member      struct{ User account }
	User        account
	Message     posted
	Data        struct {
		CustomID   string `json:"custom_id"`
		Target     string `json:"target_id"`
		Values     []string
		Options    []option
		Resolved   struct{ Messages map[string]posted }
		Components []struct {
			Components []struct {
				CustomID string `json:"custom_id"`
				Value    string
			}
		}
	}
}

// serve returns once the interaction is acknowledged.
func (c *Chat) serve(h chat.Handler, i *interaction, ack func(context.Context, response) error) {
	i.Channel.ID = cmp.Or(i.Channel.ID, i.ChannelID)
	r := chat.Request{ID: i.ID, User: cmp.Or(i.Member.User, i.User).user(), Place: i.Channel.place()}
	kind, rest, _ := strings.Cut(i.Data.CustomID, "|")
	r.Verb, r.Target, _ = strings.Cut(rest, "|")
	to := &responder{Chat: c, i: i, ack: ack, replaces: strings.HasPrefix(kind, kindConfirmed) || strings.HasPrefix(kind, kindCancelled)}
	switch {
	case i.Type == discordgo.InteractionApplicationCommand && i.Data.Target != "":
		m := i.Data.Resolved.Messages[i.Data.Target]
		r.Kind, r.Text, r.Author = chat.Save, m.Content, "<@"+m.Author.ID+">"
		for _, e := range m.Embeds {
			r.Text = strings.TrimSpace(r.Text + "\n" + e.Title + "\n" + e.Description)
		}
	case i.Type == discordgo.InteractionApplicationCommand:
		r.Kind = chat.Command
		for _, sub := range i.Data.Options {
			r.Text = sub.Name
			for _, o := range sub.Options {
				r.Text += " " + typed(o.Value)
			}
		}
	case i.Type == discordgo.InteractionModalSubmit:
		r.Kind, r.Values = chat.Submit, map[string]string{}
		for _, row := range i.Data.Components {
			for _, input := range row.Components {
				r.Values[input.CustomID] = input.Value
			}
		}
	case strings.HasPrefix(kind, kindAsks):
		line, _ := strconv.Atoi(kind[1:])
		footer := ""
		if len(i.Message.Embeds) > 0 {
			footer = i.Message.Embeds[0].Footer.Text
		}
		to.only(confirmation(footer, line, r.Verb, r.Target))
		return
	case strings.HasPrefix(kind, kindCancelled):
		to.only(render(*chat.Notice("Cancelled. Nothing was done.")))
		return
	case i.Type == discordgo.InteractionMessageComponent:
		r.Kind, r.Text = chat.Click, strings.Join(i.Data.Values, "")
	default:
		to.only(render(*chat.Notice("Deputy does not know this kind of interaction.")))
		return
	}
	c.desk.Serve(h, r, to)
}

// typed gives the older spelling of a mention the present one.
func typed(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "<@!", "<@")) }

// mentioned hands on a message that names the bot. A reply to one of its cards counts.
func (c *Chat) mentioned(h chat.Handler, raw json.RawMessage) error {
	var m posted
	if err := json.Unmarshal(raw, &m); err != nil || m.Author.Bot || len(m.Mentions) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	self, err := c.user(ctx)
	if err != nil || !slices.ContainsFunc(m.Mentions, func(a account) bool { return a.ID == self.ID }) {
		return err
	}
	var where channel
	if err := c.do(ctx, call{method: "GET", path: "channels/" + m.Channel, out: &where}); err != nil {
		return err
	}
	c.desk.Serve(h, chat.Request{
		ID: m.ID, Kind: chat.Mention, User: m.Author.user(), Place: where.place(),
		Text: strings.TrimSpace(strings.Replace(typed(m.Content), "<@"+self.ID+">", "", 1)),
	}, direct{c, m, where.place()})
	return nil
}
