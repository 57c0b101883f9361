package terminal

import (
	"strings"
	"unicode/utf8"

	"deputy/bot/chat"
)

const maxWidth = 96

// Select Graphic Rendition codes.
const (
	bold = "1"
	dim  = "2"
	cyan = "36"
)

var tones = map[chat.Tone]string{chat.Neutral: bold, chat.Alarm: "1;31", chat.Caution: "1;33", chat.Good: "1;32"}

// Render returns a card as plain text, with no colour and no wrapping.
func Render(c chat.Card) string { return pen{}.card(c) }

// A pen with no width does not wrap.
type pen struct {
	colour bool
	width  int
}

func (p pen) paint(code, text string) string {
	if !p.colour || code == "" || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

func (p pen) card(c chat.Card) string {
	var out []string
	if c.Title != "" {
		out = append(out, p.paint(tones[c.Tone], chat.Flat(c.Title)))
	}
	for _, b := range c.Blocks {
		if b.Heading != "" {
			out = append(out, p.paint(bold, chat.Flat(b.Heading)))
		}
		for _, l := range b.Lines {
			switch b.Kind {
			case chat.Preformatted:
				out = append(out, "    "+strings.ReplaceAll(chat.Clean(l.Text()), "\n", "\n    "))
			case chat.Bullets:
				out = append(out, "  • "+p.line(l, "    ", ""))
			case chat.Footnote:
				out = append(out, p.line(l, "", dim))
			default:
				out = append(out, p.line(l, "", ""))
			}
		}
	}
	if c.File != nil {
		out = append(out, p.paint(dim, "Attached: "+chat.Flat(c.File.Name)))
	}
	var buttons []string
	for _, b := range c.Buttons {
		buttons = append(buttons, p.paint(tones[b.Tone], "[ "+chat.Flat(b.Label)+" ]"))
	}
	if len(buttons) > 0 {
		out = append(out, strings.Join(buttons, " "))
	}
	for _, m := range c.Menus {
		labels := make([]string, len(m.Choices))
		for i, choice := range m.Choices {
			labels[i] = choice.Label
		}
		out = append(out, p.line(chat.Line{chat.B(m.Prompt), chat.T(": " + strings.Join(labels, " | "))}, "  ", ""))
	}
	return strings.Join(out, "\n") + "\n"
}

// line wraps between words, and starts each further row with indent.
func (p pen) line(l chat.Line, indent, plain string) string {
	var b strings.Builder
	column, gap := len(indent), true
	for _, s := range l {
		text, code := s.Text, plain
		switch s.Style {
		case chat.Bold:
			code = bold
		case chat.Code:
			code = cyan
		}
		if s.URL != "" {
			text += " (" + s.URL + ")"
		}
		for word := range strings.SplitAfterSeq(chat.Flat(text), " ") {
			if word == "" {
				continue
			}
			n := utf8.RuneCountInString(word)
			if p.width > 0 && gap && column > len(indent) && column+n > p.width {
				b.WriteString("\n" + indent)
				column = len(indent)
			}
			b.WriteString(p.paint(code, word))
			column, gap = column+n, strings.HasSuffix(word, " ")
		}
	}
	return b.String()
}
