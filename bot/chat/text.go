package chat

import (
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Ellipsis marks a cut.
const Ellipsis = "…"

// Clean replaces what could move a cursor or reorder text. It keeps line breaks and tabs.
func Clean(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\u2028' || r == '\u2029':
			return '\n'
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return utf8.RuneError
		}
		return r
	}, strings.ReplaceAll(s, "\r\n", "\n"))
}

var flatten = strings.NewReplacer("\n", " ", "\t", " ")

// Flat is Clean on one line, so that text cannot pose as another part of the card.
func Flat(s string) string { return flatten.Replace(Clean(s)) }

// Width counts UTF-16 units, the strictest reading of a platform's "characters".
func Width(s string) int {
	n := 0
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

// Cut shortens s to a width between characters, and marks the cut.
func Cut(s string, width int) string {
	if Width(s) <= width {
		return s
	}
	for i, r := range s {
		if width -= utf16.RuneLen(r); width < 1 {
			return s[:i] + Ellipsis
		}
	}
	return s
}

// Label is s as a one-line label of at most that width. Platforms refuse a blank one.
func Label(s string, width int, blank string) string {
	if s = strings.TrimSpace(Flat(s)); s == "" {
		return blank
	}
	return Cut(s, width)
}

// Text is the line without its styles.
func (l Line) Text() string {
	var b strings.Builder
	for _, s := range l {
		b.WriteString(s.Text)
	}
	return b.String()
}

// Notice is a card of one sentence.
func Notice(text string) *Card { return &Card{Blocks: []Block{{Lines: []Line{{T(text)}}}}} }

// Mentions lists the users that the card pings, each once.
func (c Card) Mentions() []string {
	var ids []string
	seen := map[string]bool{"": true}
	for _, b := range c.Blocks {
		for _, l := range b.Lines {
			for _, s := range l {
				if !seen[s.Mention] {
					seen[s.Mention] = true
					ids = append(ids, s.Mention)
				}
			}
		}
	}
	return ids
}

// WebURL reports whether s is an absolute http or https address.
func WebURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
