package logs

import (
	"strings"
	"time"

	"deputy/internal/incident"
)

// A Shift is one pattern of one service, counted on both sides of a moment.
type Shift struct {
	Pattern
	Before, After int
	// First is the pattern's first line at or after the moment, or else its last before it.
	First incident.LogLine
}

// GroupLines is Group for a source's lines.
func GroupLines(lines []incident.LogLine) []Pattern {
	texts := make([]string, len(lines))
	for i, l := range lines {
		texts[i] = l.Text
	}
	return Group(texts)
}

// Split counts each pattern of one service's lines before and after the moment. The lines may be in any order.
func Split(lines []incident.LogLine, patterns []Pattern, moment time.Time) []Shift {
	shifts := make([]Shift, len(patterns))
	for i, p := range patterns {
		s := Shift{Pattern: p}
		for _, n := range p.Lines {
			l := lines[n-1]
			if l.At.Before(moment) {
				if s.Before++; s.After == 0 && !l.At.Before(s.First.At) {
					s.First = l
				}
			} else if s.After++; s.After == 1 || l.At.Before(s.First.At) {
				s.First = l
			}
		}
		shifts[i] = s
	}
	return shifts
}

// Message returns the first line of an entry, without a JSON or logfmt wrapper or a leading timestamp.
func Message(entry string) string {
	head, _, _ := strings.Cut(strings.TrimSpace(entry), "\n")
	if head == "" {
		return ""
	}
	text := message(head)
	if rest := strings.TrimSpace(text[header(text):]); rest != "" {
		return rest
	}
	return text
}
