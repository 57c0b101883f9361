package bot

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/language"
	textmessage "golang.org/x/text/message"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// tick is how finely the headline tells elapsed time. It grows, so that an old incident costs few edits.
func tick(elapsed time.Duration) time.Duration {
	switch {
	case elapsed < time.Hour:
		return time.Minute
	case elapsed < 12*time.Hour:
		return 10 * time.Minute
	}
	return time.Hour
}

func nextTick(start, now time.Time) time.Time {
	elapsed := now.Sub(start)
	return start.Add(elapsed.Truncate(tick(elapsed)) + tick(elapsed))
}

// headline says what is broken, since when, what changed, the likely cause, and the one decision wanted.
func (p painter) headline() chat.Card {
	v := p.v
	card := chat.Card{Title: fmt.Sprintf("%s: %s", v.ID, v.Title), Tone: chat.Alarm}
	if v.Drill {
		card.Title = "DRILL " + card.Title
	}
	switch {
	case !v.Open():
		card.Tone = chat.Good
	case v.Severity.Rank() > incident.High.Rank() || v.State == incident.Verifying:
		card.Tone = chat.Caution
	}
	facts := chat.Block{Lines: []chat.Line{p.status()}}
	if look := v.LastLook(); look != nil {
		if change := look.Diagnosis.Change; change != nil {
			facts.Lines = append(facts.Lines, labelled("Changed", p.change(*change)))
		}
		facts.Lines = append(facts.Lines, labelled("Likely cause", p.cause()))
	}
	card.Blocks = blocks(paragraphs(p.facts()), facts, p.alerts(), p.links())
	if v.Open() {
		if v.Lead == "" {
			card.Buttons = append(card.Buttons, chat.Button{Label: "I'm on it", Verb: verbTake, ID: v.ID.String()})
		}
		card.Buttons = append(card.Buttons, chat.Button{Label: "Resolve", Verb: verbResolve, ID: v.ID.String(), Confirm: "Close " + v.ID.String() + "?"})
	}
	return card
}

func (p painter) facts() string {
	return phrase.Dots(p.v.Env, phrase.Few(p.v.Services, 4), string(p.v.Severity), p.since(), p.loss())
}

func (p painter) status() chat.Line {
	v, fix := p.v, p.v.LastFix()
	switch {
	case v.Outcome == incident.Recovered:
		return labelled("Recovered", v.Reason)
	case !v.Open():
		return labelled("Resolved", v.Reason)
	case v.State == incident.NeedsPerson:
		return labelled("Needs a person", v.Reason)
	case v.State == incident.Investigating || fix == nil:
		return labelled("Investigating", "evidence follows in the thread.")
	case v.State == incident.Awaiting:
		return labelled("Decision wanted", fix.Name()+". The buttons are in the thread.")
	case fix.State == agent.Undoing:
		return labelled("Undoing", fix.Name()+" did not help.")
	case v.State == incident.Acting:
		return labelled("Running", fix.Name()+", approved by "+fix.Approvers()+".")
	}
	return labelled("Verifying", fix.Name()+" has run.")
}

func (p painter) cause() string {
	look := p.v.LastLook()
	if look == nil {
		return ""
	}
	if d := look.Diagnosis; d.Service != "" {
		return fmt.Sprintf("%s (%s confidence)", strings.TrimSuffix(d.Cause, "."), d.Confidence)
	}
	return look.Diagnosis.Cause
}

func (p painter) change(c incident.Change) string {
	text := fmt.Sprintf("%s, %s: %s", c.Service, p.clock(c.At), c.Describe())
	if c.Author != "" {
		text += ", by " + c.Author
	}
	return text
}

func (p painter) elapsed() time.Duration {
	if !p.v.Open() {
		return p.v.ResolvedAt.Sub(p.v.StartedAt)
	}
	elapsed := p.now.Sub(p.v.StartedAt)
	return elapsed.Truncate(tick(elapsed))
}

func (p painter) since() string {
	switch start := p.clock(p.v.StartedAt); {
	case !p.v.Open():
		return "from " + start + ", lasted " + incident.Span(p.elapsed())
	case p.elapsed() < time.Minute:
		return "since " + start
	default:
		return "since " + start + " (" + incident.Span(p.elapsed()) + ")"
	}
}

func (p painter) loss() string {
	env, perMinute := p.Agent.EnvironmentOf(p.v.Env), 0.0
	for _, service := range p.v.Services {
		perMinute += env.Services[service].CostPerMinute
	}
	if lost := perMinute * p.elapsed().Minutes(); lost >= 1 && p.v.Kind != incident.KindTicket {
		return textmessage.NewPrinter(language.English).Sprintf("estimated loss %.0f", lost)
	}
	return ""
}

// alerts lists a few of them, when there are several, and says how many were left out.
func (p painter) alerts() chat.Block {
	v := p.v
	if v.AlertCount == 0 {
		return chat.Block{}
	}
	var texts []string
	for _, al := range v.Alerts[:min(len(v.Alerts), 3)] {
		text := incident.Shorten(al.Name, 100)
		if al.Service != "" {
			text += " on " + al.Service
		}
		if about := cmp.Or(al.Description, al.Summary); about != "" && about != v.Title && v.AlertCount == 1 {
			text += ": " + incident.Shorten(about, 300)
		}
		texts = append(texts, text)
	}
	if v.AlertCount > 1 {
		summary := fmt.Sprintf("%d of %s firing", v.Firing, phrase.Count(v.AlertCount, "alert"))
		if left := v.AlertCount - len(texts); left > 0 {
			summary += fmt.Sprintf(", %d more not shown", left)
		}
		texts = append(texts, summary)
	}
	return footnote(texts...)
}

func (p painter) links() chat.Block {
	var line chat.Line
	if p.v.Lead != "" {
		line = append(line, chat.T(p.v.Lead+" is on it. "))
	}
	if p.link != "" {
		line = append(line, chat.Span{Text: "Open in the console", URL: p.link})
	}
	if line == nil {
		return chat.Block{}
	}
	return chat.Block{Kind: chat.Footnote, Lines: []chat.Line{line}}
}
