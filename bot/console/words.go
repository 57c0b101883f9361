package console

import (
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"deputy/bot/chat"
	"deputy/internal/incident"
)

// clock writes a time in the team's zone, with as much of the date as it needs.
func (v *visit) clock(t time.Time) string {
	switch t, now := t.In(v.zone), v.now.In(v.zone); {
	case t.Year() != now.Year():
		return t.Format("2 Jan 2006 15:04")
	case t.YearDay() != now.YearDay():
		return t.Format("2 Jan 15:04")
	default:
		return t.Format("15:04 MST")
	}
}

// age says how long an incident has lasted.
func (v *visit) age(inc incident.Incident) string {
	if !inc.Open() {
		return incident.Span(inc.ResolvedAt.Sub(inc.StartedAt))
	}
	return incident.Span(v.now.Sub(inc.StartedAt))
}

const nothing = "–"

func median(seconds float64, of int) string {
	if of == 0 {
		return nothing
	}
	return incident.Span(time.Duration(seconds * float64(time.Second)))
}

func share(part, whole int) string {
	if whole == 0 {
		return nothing
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole))
}

// money has no currency, since the prices are the operator's. A call costs a fraction of a cent.
func money(cost float64) string {
	if cost > 0 && cost < 1 {
		return fmt.Sprintf("%.4f", cost)
	}
	return fmt.Sprintf("%.2f", cost)
}

func grouped[N int | int64](n N) string { return message.NewPrinter(language.English).Sprint(n) }

var tones = map[chat.Tone]string{chat.Alarm: "alarm", chat.Caution: "caution", chat.Good: "good"}

// toneOf colours a state, a severity or an effect.
func toneOf[Word ~string](word Word) string {
	switch word {
	case "critical", "needs a person", "down", "blocked", "refused", "failed":
		return "alarm"
	case "high", "awaiting approval", "lowered":
		return "caution"
	case "resolved", "recovered", "ok", "passed":
		return "good"
	case "investigating", "acting", "verifying", "checking":
		return "busy"
	}
	return ""
}

func stateOf(inc incident.Incident) string {
	if inc.Outcome == incident.Recovered {
		return string(inc.Outcome)
	}
	return string(inc.State)
}

// labelled reports whether every line of a block starts with a label, so that they can be set as a table.
func labelled(b chat.Block) bool {
	for _, line := range b.Lines {
		if len(line) < 2 || line[0].Style != chat.Bold {
			return false
		}
	}
	return b.Kind == chat.Paragraphs
}

// offset is an event's time since its incident opened.
func offset(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("+%.2f s", max(d, 0).Seconds())
	}
	return "+" + d.Round(time.Second).String()
}

// price is what a model call cost. It is empty for any other event.
func price(e incident.Event) string {
	var call incident.Call
	if e.Kind != incident.EventModelCall || json.Unmarshal(e.Data, &call) != nil || call.Cost == 0 {
		return ""
	}
	return " It cost " + money(call.Cost) + "."
}
