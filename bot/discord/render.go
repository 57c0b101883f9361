package discord

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bwmarrin/discordgo"

	"deputy/bot/chat"
)

// A custom id is kind|verb|id. The kind is one of these letters, then a number that makes it unique.
const (
	kindButton    = "b"
	kindAsks      = "a" // a button that asks first; its number is the footer line with the question
	kindConfirmed = "y"
	kindCancelled = "n"
	kindMenu      = "m"
	kindForm      = "f"
)

const (
	maxQuestions = 5 // with the title and description, inside an embed's 6,000
	asks         = " asks: "
)

var layout = chat.Layout{
	Room:   4096 - markWidth,
	Size:   func(b chat.Block) int { return chat.Width(markBlock(b)) + len("\n\n") },
	UserID: snowflake.MatchString,
}

var colours = map[chat.Tone]int{chat.Neutral: 0x80848E, chat.Alarm: 0xDA373C, chat.Caution: 0xF0B232, chat.Good: 0x23A55A}

// A message is a card in Discord's terms. discordgo's own type has no nonce.
type message struct {
	Content      string                       `json:"content"`
	Embeds       []*discordgo.MessageEmbed    `json:"embeds"`
	Components   []discordgo.MessageComponent `json:"components"`
	Mentions     mentions                     `json:"allowed_mentions"`
	Attachments  []attachment                 `json:"attachments,omitempty"`
	Flags        discordgo.MessageFlags       `json:"flags,omitempty"`
	Nonce        string                       `json:"nonce,omitempty"`
	EnforceNonce bool                         `json:"enforce_nonce,omitempty"`
	file         []byte
}

type mentions struct {
	Parse [0]string `json:"parse"`
	Users []string  `json:"users,omitempty"`
}

type attachment struct {
	ID          string `json:"id"`
	Filename    string `json:"filename"`
	Description string `json:"description,omitempty"`
}

// Render returns the JSON that a card is sent as.
func Render(c chat.Card) ([]byte, error) { return json.MarshalIndent(render(c), "", "  ") }

var unsafeInName = regexp.MustCompile(`[^\w.-]+`)

func render(c chat.Card) message {
	c = layout.Fit(c)
	blocks := make([]string, len(c.Blocks))
	for i, b := range c.Blocks {
		blocks[i] = markBlock(b)
	}
	embed := &discordgo.MessageEmbed{
		Title: escapeWithin(c.Title, 256-markWidth), Description: strings.Join(blocks, "\n\n"), Color: colours[c.Tone],
	}
	m := message{Embeds: []*discordgo.MessageEmbed{embed}}
	var questions []string
	if m.Components, questions = controls(c); len(questions) > 0 {
		embed.Footer = &discordgo.MessageEmbedFooter{Text: strings.Join(questions, "\n")}
	}
	// A mention in an embed pings nobody, so the content repeats it.
	if users := c.Mentions(); len(users) > 0 {
		m.Mentions.Users = users[:min(len(users), 80)]
		m.Content = "<@" + strings.Join(m.Mentions.Users, "> <@") + ">"
	}
	if f := c.File; f != nil && len(f.Data) > 0 {
		name := unsafeInName.ReplaceAllString(chat.Label(f.Name, 200, "file"), "_")
		m.file, m.Attachments = f.Data, []attachment{{"0", name, chat.Label(f.Alt, 1024, "")}}
		if strings.HasSuffix(name, ".png") {
			embed.Image = &discordgo.MessageEmbedImage{URL: "attachment://" + name}
		}
	}
	return m
}

func customID(kind string, n int, verb, id string) string {
	return fmt.Sprintf("%s%d|%s|%s", kind, n, verb, id)
}

// controls also returns the buttons' questions. Discord has no confirmation
// dialog and a custom id is too short, so the message itself carries them.
func controls(c chat.Card) (rows []discordgo.MessageComponent, questions []string) {
	rows = []discordgo.MessageComponent{} // an edit needs the empty list to remove buttons
	var buttons []discordgo.MessageComponent
	asking := 0
	for i, b := range c.Buttons {
		button := discordgo.Button{
			Label: chat.Label(b.Label, 80, chat.Ellipsis), CustomID: customID(kindButton, i, b.Verb, b.ID),
			Style: cmp.Or(map[chat.Tone]discordgo.ButtonStyle{chat.Good: discordgo.SuccessButton, chat.Alarm: discordgo.DangerButton}[b.Tone], discordgo.SecondaryButton),
		}
		if b.Confirm != "" {
			button.CustomID = customID(kindAsks, asking, b.Verb, b.ID)
			if asking++; asking <= maxQuestions {
				questions = append(questions, chat.Cut(button.Label, 20)+asks+chat.Label(b.Confirm, 300, chat.Ellipsis))
			}
		}
		buttons = append(buttons, button)
	}
	for row := range slices.Chunk(buttons, 5) {
		rows = append(rows, discordgo.ActionsRow{Components: row})
	}
	for i, m := range c.Menus {
		menu := discordgo.SelectMenu{MenuType: discordgo.StringSelectMenu, CustomID: customID(kindMenu, i, m.Verb, m.ID), Placeholder: chat.Label(m.Prompt, 150, "Choose")}
		for _, choice := range m.Choices {
			menu.Options = append(menu.Options, discordgo.SelectMenuOption{Label: chat.Label(cmp.Or(choice.Label, choice.Value), 100, chat.Ellipsis), Value: choice.Value})
		}
		rows = append(rows, row(menu))
	}
	return rows, questions
}

func row(components ...discordgo.MessageComponent) discordgo.ActionsRow {
	return discordgo.ActionsRow{Components: components}
}

// confirmation is the private step between a click and its effect. Its button holds all that any replica needs.
func confirmation(footer string, line int, verb, id string) message {
	label, question := "Confirm", "Are you sure?"
	if lines := strings.Split(footer, "\n"); line >= 0 && line < len(lines) && strings.Contains(lines[line], asks) {
		label, question, _ = strings.Cut(lines[line], asks)
	}
	m := render(*chat.Notice(question))
	m.Components = append(m.Components, row(
		discordgo.Button{Label: label, Style: discordgo.PrimaryButton, CustomID: customID(kindConfirmed, 0, verb, id)},
		discordgo.Button{Label: "Cancel", Style: discordgo.SecondaryButton, CustomID: customID(kindCancelled, 0, "", "")},
	))
	return m
}

type modal struct {
	CustomID   string                       `json:"custom_id"`
	Title      string                       `json:"title"`
	Components []discordgo.MessageComponent `json:"components"`
}

func renderForm(f chat.Form) modal {
	m := modal{CustomID: customID(kindForm, 0, f.Verb, f.ID), Title: chat.Label(f.Title, 45, "Deputy")}
	for _, field := range f.Fields[:min(5, len(f.Fields))] {
		input := discordgo.TextInput{
			CustomID: field.Name, Label: chat.Label(field.Label, 45, chat.Ellipsis), Placeholder: chat.Label(field.Hint, 100, ""),
			Style: discordgo.TextInputShort, Required: !field.Optional,
		}
		if field.Long {
			input.Style = discordgo.TextInputParagraph
		}
		m.Components = append(m.Components, row(input))
	}
	return m
}
