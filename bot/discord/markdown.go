package discord

import (
	"strings"
	"unicode"

	"deputy/bot/chat"
)

// escape makes one line of text literal. No character grows to more than two.
func escape(text string) string {
	var b strings.Builder
	leading := true // in the spaces and digits where a quote, heading or list could start
	for i, r := range text {
		last := i+1 == len(text)
		switch {
		case strings.ContainsRune("\\*_~`|<[]@", r),
			leading && strings.ContainsRune(">#-+", r),
			leading && r == '.' && (last || text[i+1] == ' '),
			r == ':' && (last || text[i+1] == '/' || unicode.IsLetter(rune(text[i+1]))): // an address or an emoji
			b.WriteByte('\\')
		}
		leading = leading && (unicode.IsSpace(r) || unicode.IsDigit(r))
		b.WriteRune(r)
	}
	return b.String()
}

// escapeWithin cuts before it escapes, so that no backslash loses its character.
func escapeWithin(text string, width int) string {
	for n := width; ; n-- {
		if out := escape(chat.Cut(text, n)); chat.Width(out) <= width {
			return out
		}
	}
}

var escapeURL = strings.NewReplacer("(", "%28", ")", "%29", " ", "%20", "<", "%3C", ">", "%3E", `\`, "%5C", `"`, "%22").Replace

func markLine(l chat.Line) string {
	var b strings.Builder
	for i := 0; i < len(l); i++ {
		s := l[i]
		// Two marked spans side by side would run their delimiters together.
		for ; s.URL+s.Mention == "" && i+1 < len(l) && l[i+1].Style == s.Style && l[i+1].URL+l[i+1].Mention == ""; i++ {
			s.Text += l[i+1].Text
		}
		switch {
		case s.Mention != "":
			b.WriteString("<@" + s.Mention + ">")
		case s.URL != "":
			b.WriteString("[" + escape(s.Text) + "](" + escapeURL(s.URL) + ")")
		case strings.TrimSpace(s.Text) == "":
			b.WriteString(s.Text)
		case s.Style == chat.Code && !strings.Contains(s.Text, "`"): // nothing escapes a backtick inside code
			b.WriteString("`" + s.Text + "`")
		case s.Style == chat.Bold:
			b.WriteString("**" + escape(s.Text) + "**")
		default:
			b.WriteString(escape(s.Text))
		}
	}
	return b.String()
}

func markBlock(b chat.Block) string {
	var rows []string
	for _, l := range b.Lines {
		switch b.Kind {
		case chat.Preformatted:
			// A zero-width space after each backtick keeps the text from closing the fence.
			rows = append(rows, strings.ReplaceAll(l.Text(), "`", "`\u200b"))
		case chat.Bullets:
			rows = append(rows, "- "+markLine(l))
		case chat.Footnote:
			rows = append(rows, "-# "+markLine(l))
		default:
			rows = append(rows, markLine(l))
		}
	}
	text := strings.Join(rows, "\n")
	if b.Kind == chat.Preformatted && len(rows) > 0 {
		text = "```\n" + text + "\n```"
	}
	if b.Heading != "" {
		text = strings.TrimSuffix("**"+escape(b.Heading)+"**\n"+text, "\n")
	}
	return text
}
