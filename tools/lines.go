package tools

import (
	"slices"
	"strings"
	"time"

	"deputy/internal/incident"
)

// StampedLines splits a container's log, in which each line begins with an RFC 3339 time and a space.
// Text without one is the runtime's own remark, and is dropped.
func StampedLines(text, service string, origin *incident.Origin) (lines []incident.LogLine) {
	for line := range strings.Lines(text) {
		stamp, rest, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil && rest != "" {
			lines = append(lines, incident.LogLine{At: at, Service: service, Text: rest, Origin: origin})
		}
	}
	return lines
}

// Newest is Logs.Search over lines at hand. It reorders them.
func Newest(lines []incident.LogLine, text string, limit int) (found []incident.LogLine, cut bool) {
	text = strings.ToLower(text)
	found = slices.DeleteFunc(lines, func(l incident.LogLine) bool { return !strings.Contains(strings.ToLower(l.Text), text) })
	slices.SortStableFunc(found, func(a, b incident.LogLine) int { return a.At.Compare(b.At) })
	extra := max(0, len(found)-max(limit, 0))
	return found[extra:], extra > 0
}
