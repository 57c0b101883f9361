package slack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	slackgo "github.com/slack-go/slack"

	"deputy/bot/chat"
)

// The room stays well under the size at which Slack answers msg_blocks_too_long.
var layout = chat.Layout{Room: 9500, Size: size, UserID: regexp.MustCompile(`^[UW][A-Z0-9]{1,30}$`).MatchString}

var tones = map[chat.Tone]string{chat.Alarm: "🔴 ", chat.Caution: "🟡 ", chat.Good: "🟢 "}

// A message is a card in Slack's terms. Text is what a notification shows.
type message struct {
	Text   string          `json:"text"`
	Blocks []slackgo.Block `json:"blocks"`
}

// Render returns the JSON that a card is sent as.
func Render(c chat.Card) ([]byte, error) { return json.MarshalIndent(render(c, ""), "", "  ") }

func size(b chat.Block) int {
	const element = 20
	n := element + chat.Width(unlink(b.Heading))
	for _, l := range b.Lines {
		n += element
		for _, s := range l {
			n += element + chat.Width(unlink(s.Text)) + len(s.URL) + len(s.Mention)
		}
	}
	return n
}

// render puts key in the first block's id, because a message with a file can have no metadata.
func render(c chat.Card, key string) message {
	c = layout.Fit(c)
	m := message{Text: fallback(c)}
	id := func() string {
		if len(m.Blocks) == 0 && key != "" {
			return keyPrefix + key
		}
		return ""
	}
	if c.Title != "" {
		title := plain(tones[c.Tone]+c.Title, 150)
		m.Blocks = append(m.Blocks, slackgo.NewHeaderBlock(title, slackgo.HeaderBlockOptionBlockID(id())))
	}
	var last *slackgo.RichTextBlock
	for _, b := range c.Blocks {
		small := smallPrint(b)
		switch crowded := len(m.Blocks) >= 40; {
		case crowded && last != nil:
			last.Elements = append(last.Elements, richText(b)...)
		case small != nil && !crowded:
			m.Blocks, last = append(m.Blocks, slackgo.NewContextBlock(id(), small)), nil
		default:
			last = slackgo.NewRichTextBlock(id(), richText(b)...)
			m.Blocks = append(m.Blocks, last)
		}
	}
	if controls := controls(c); len(controls) > 0 {
		m.Blocks = append(m.Blocks, slackgo.NewActionBlock("", controls...))
	}
	return m
}

// A zero-width space stops Slack from taking text for an address or a broadcast.
var unlink = strings.NewReplacer("://", ":\u200b//", "www.", "www\u200b.",
	"@here", "@\u200bhere", "@channel", "@\u200bchannel", "@everyone", "@\u200beveryone").Replace

var (
	escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace
	// The fallback is the one place where Slack also links bare host names.
	hostDot = regexp.MustCompile(`\.(\pL)`)
)

func fallback(c chat.Card) string {
	text := c.Title
	if len(c.Blocks) > 0 && len(c.Blocks[0].Lines) > 0 {
		text = strings.TrimSpace(text + "\n" + c.Blocks[0].Lines[0].Text())
	}
	return escape(hostDot.ReplaceAllString(unlink(chat.Cut(cmp.Or(text, chat.Ellipsis), 300)), "\u200b.$1"))
}

func plain(text string, width int) *slackgo.TextBlockObject {
	return slackgo.NewTextBlockObject(slackgo.PlainTextType, chat.Label(unlink(text), width, chat.Ellipsis), false, false)
}

// smallPrint returns a footnote as plain text, or nil if it needs what only rich text has.
func smallPrint(b chat.Block) *slackgo.TextBlockObject {
	if b.Kind != chat.Footnote || b.Heading != "" || size(b) > 2000 {
		return nil
	}
	var lines []string
	for _, l := range b.Lines {
		for _, s := range l {
			if s.URL != "" || s.Mention != "" {
				return nil
			}
		}
		lines = append(lines, unlink(l.Text()))
	}
	return slackgo.NewTextBlockObject(slackgo.PlainTextType, strings.Join(lines, "\n"), false, false)
}

func richText(b chat.Block) []slackgo.RichTextElement {
	var out, lines []slackgo.RichTextElement
	if b.Heading != "" {
		out = append(out, section(chat.Line{chat.B(b.Heading)}, false))
	}
	if len(b.Lines) == 0 {
		return out
	}
	if b.Kind == chat.Preformatted {
		rows := make([]string, len(b.Lines))
		for i, l := range b.Lines {
			rows[i] = l.Text()
		}
		text := slackgo.NewRichTextSectionTextElement(strings.Join(rows, "\n"), nil)
		return append(out, &slackgo.RichTextPreformatted{Type: slackgo.RTEPreformatted, Elements: []slackgo.RichTextSectionElement{text}})
	}
	for _, l := range b.Lines {
		lines = append(lines, section(l, b.Kind == chat.Footnote))
	}
	if b.Kind == chat.Bullets {
		return append(out, slackgo.NewRichTextList(slackgo.RTEListBullet, 0, lines...))
	}
	return append(out, lines...)
}

func section(l chat.Line, italic bool) *slackgo.RichTextSection {
	var elements []slackgo.RichTextSectionElement
	for _, s := range l {
		var style *slackgo.RichTextSectionTextStyle
		if italic || s.Style != chat.Plain {
			style = &slackgo.RichTextSectionTextStyle{Bold: s.Style == chat.Bold, Code: s.Style == chat.Code, Italic: italic}
		}
		switch {
		case s.Mention != "":
			elements = append(elements, slackgo.NewRichTextSectionUserElement(s.Mention, nil))
		case s.URL != "":
			elements = append(elements, slackgo.NewRichTextSectionLinkElement(s.URL, s.Text, style))
		case s.Style == chat.Code: // left exact, for copying
			elements = append(elements, slackgo.NewRichTextSectionTextElement(s.Text, style))
		default:
			elements = append(elements, slackgo.NewRichTextSectionTextElement(unlink(s.Text), style))
		}
	}
	return slackgo.NewRichTextSection(elements...)
}

// controls have action ids of the form position|verb|id, as each must be unique.
func controls(c chat.Card) []slackgo.BlockElement {
	var out []slackgo.BlockElement
	actionID := func(verb, id string) string { return fmt.Sprintf("%d|%s|%s", len(out), verb, id) }
	for _, b := range c.Buttons {
		button := slackgo.NewButtonBlockElement(actionID(b.Verb, b.ID), "", plain(b.Label, 75))
		button.Style = map[chat.Tone]slackgo.Style{chat.Good: slackgo.StylePrimary, chat.Alarm: slackgo.StyleDanger}[b.Tone]
		if b.Confirm != "" {
			button.Confirm = slackgo.NewConfirmationBlockObject(plain(b.Label, 100), plain(b.Confirm, 300), plain(b.Label, 30), plain("Cancel", 30))
			button.Confirm.Style = button.Style
		}
		out = append(out, button)
	}
	for _, m := range c.Menus {
		var options []*slackgo.OptionBlockObject
		for _, choice := range m.Choices {
			options = append(options, slackgo.NewOptionBlockObject(choice.Value, plain(cmp.Or(choice.Label, choice.Value), 75), nil))
		}
		out = append(out, slackgo.NewOptionsSelectBlockElement(slackgo.OptTypeStatic, plain(m.Prompt, 150), actionID(m.Verb, m.ID), options...))
	}
	return out
}

// A formState rides in the modal, so that any replica can take its submission.
type formState struct {
	Verb, ID    string
	Place       chat.Place
	ResponseURL string
}

func modal(f chat.Form, at chat.Place, responseURL string) (slackgo.ModalViewRequest, error) {
	state, err := json.Marshal(formState{f.Verb, f.ID, at, responseURL})
	view := slackgo.ModalViewRequest{
		Type: slackgo.VTModal, Title: plain(f.Title, 24), Submit: plain(cmp.Or(f.Submit, "Send"), 24), Close: plain("Cancel", 24),
		PrivateMetadata: string(state),
	}
	for _, field := range f.Fields {
		input := slackgo.NewPlainTextInputBlockElement(nil, "value")
		input.Multiline = field.Long
		block := slackgo.NewInputBlock(field.Name, plain(field.Label, 2000), nil, input)
		block.Optional = field.Optional
		if field.Hint != "" {
			block.Hint = plain(field.Hint, 2000)
		}
		view.Blocks.BlockSet = append(view.Blocks.BlockSet, block)
	}
	return view, err
}
