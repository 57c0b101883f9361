package rank

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"deputy/agent/logs"
	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// A journal is one service's log, grouped into patterns.
type journal struct {
	lines    []incident.LogLine
	patterns []logs.Pattern
}

func (e *estate) readLogs(lines []incident.LogLine) {
	for i, l := range lines {
		j := &e.service(l.Service).journal
		j.lines = append(j.lines, l)
		if i == 0 || l.At.Before(e.logsFrom) {
			e.logsFrom = l.At
		}
		if i == 0 || l.At.After(e.logsTo) {
			e.logsTo = l.At
		}
	}
	for _, s := range e.services {
		s.journal.patterns = logs.GroupLines(s.journal.lines)
	}
}

// logVotes offers the first line of each error pattern that was absent for a good while before.
func (e *estate) logVotes(s *service) []vote {
	var votes []vote
	for _, p := range logs.Split(s.journal.lines, s.journal.patterns, e.logsFrom) {
		absent, present := p.First.At.Sub(e.logsFrom).Seconds(), e.logsTo.Sub(p.First.At).Seconds()
		if p.Alarming && p.After >= 3 && absent > 0 {
			expected := float64(p.After) * absent / max(present, 1)
			weight := gravity(p.Pattern) * strength(2*min(float64(p.After), expected))
			votes = append(votes, vote{p.First.At, weight * nearness(p.First.At.Sub(e.alertAt), lookBack/2)})
		}
	}
	return votes
}

func (e *estate) weighLogs() {
	moment := e.onset
	if e.logsFrom.Before(e.alertAt) && moment.Sub(e.logsFrom) < e.alertAt.Sub(e.logsFrom)/4 && e.logsTo.After(e.alertAt) {
		moment = e.alertAt // the logs begin too late to show the time before the onset
	}
	spanBefore, spanAfter := moment.Sub(e.logsFrom).Seconds(), e.logsTo.Sub(moment).Seconds()
	for _, s := range e.services {
		shifts := logs.Split(s.journal.lines, s.journal.patterns, moment)
		var before, after int
		for _, p := range shifts {
			before, after = before+p.Before, after+p.After
		}
		for _, p := range shifts {
			// The service's other lines are the better clock: they follow its traffic, and any cut in what was read.
			pace := max(spanAfter, 1) / max(spanBefore, 1)
			if before-p.Before >= 20 && after-p.After >= 20 {
				pace = float64(after-p.After) / float64(before-p.Before)
			}
			if c := logClue(p, pace, spanBefore > 0, e.onset.Location()); c != nil {
				s.add(c)
			}
		}
	}
}

// gravity is how much a pattern counts, by its words and by the level that its author gave it.
func gravity(p logs.Pattern) float64 {
	switch mild := slices.Contains([]string{"trace", "debug", "info", "notice", "warn", "warning"}, p.Level); {
	case p.Alarming && !mild:
		return 1
	case p.Alarming:
		return 0.5
	case strings.HasPrefix(p.Level, "warn"):
		return 0.35
	}
	return 0.15
}

// logClue weighs one pattern. Pace is how many lines to expect after the onset for each one before it.
func logClue(p logs.Shift, pace float64, seenBefore bool, zone *time.Location) *clue {
	expected, got := float64(p.Before)*pace, float64(p.After)
	c := &clue{Reason: incident.Reason{Signal: incident.SignalLog, Rose: got > expected}, family: logFamily, line: p.First.Text}
	if p.First.Origin != nil {
		c.Origin = *p.First.Origin
	}
	sample, at := func() string { return quote(logs.Message(p.First.Text)) }, p.First.At.In(zone)
	weight := gravity(p.Pattern)
	switch {
	case !seenBefore && p.Alarming:
		c.Weight = 0.3 * strength(got)
		c.words = func() string {
			return fmt.Sprintf("logged %s like %s; no earlier log to compare with", phrase.Count(p.After, "line"), sample())
		}
	case !seenBefore:
		return nil
	case p.Before == 0:
		c.Weight = weight * strength(2*got/math.Sqrt(max(1, pace)))
		c.words = func() string {
			return fmt.Sprintf("new log pattern, %s since %s: %s", phrase.Count(p.After, "line"), clock(at), sample())
		}
	case c.Rose:
		c.Weight = weight * strength((got-expected)/(expected+pace+1))
		c.words = func() string {
			return fmt.Sprintf("log pattern rose from %s before the onset to %d after: %s", phrase.Count(p.Before, "line"), p.After, sample())
		}
	case p.After == 0 && !p.Alarming:
		c.Weight = 0.4 * strength(min(expected, float64(p.Before))/2)
		c.words = func() string {
			return fmt.Sprintf("log pattern stopped at %s, after %s: %s", clock(at), phrase.Count(p.Before, "line"), sample())
		}
	default:
		return nil
	}
	return c
}
