package bot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// diagnosis is a look's card. One that a later look replaced shrinks to a line.
func (p painter) diagnosis(look agent.Look, current bool) chat.Card {
	d := look.Diagnosis
	if !current {
		return chat.Card{Title: "Earlier diagnosis", Blocks: blocks(footnote(d.Cause), p.where("replaced below"))}
	}
	card := p.verdict(look)
	card.Blocks = append(card.Blocks, p.where(author(look), dropped(d.Dropped), markedAs(look.Feedback)))
	id := fmt.Sprintf("%s/%d", p.v.ID, look.Number)
	card.Buttons = []chat.Button{{Label: "Show evidence", Verb: verbEvidence, ID: p.v.ID.String()}}
	if p.v.Open() {
		card.Buttons = append(card.Buttons, chat.Button{Label: "Investigate again", Verb: verbInvestigate, ID: p.v.ID.String()})
	}
	if d.Service != "" {
		card.Buttons = append(card.Buttons, chat.Button{Label: "Right", Verb: verbRight, ID: id}, chat.Button{Label: "Wrong", Verb: verbWrong, ID: id})
	}
	return card
}

// verdict gives what changed first, then the cause, its evidence, and what was ruled out or could not be seen.
func (p painter) verdict(look agent.Look) chat.Card {
	d := look.Diagnosis
	card := chat.Card{Title: fmt.Sprintf("Diagnosis: %s, %s confidence", d.Service, d.Confidence), Tone: chat.Caution}
	if d.Settled {
		card.Title = "Diagnosis: nothing to mend"
	} else if d.Service == "" {
		card.Title = "Diagnosis: cause unknown"
	}
	var changes, gaps, objections []string
	for _, c := range look.Changes {
		if d.Change != nil && c.ID == d.Change.ID && c.Service == d.Change.Service {
			continue
		}
		changes = append(changes, p.change(c))
	}
	if d.Change != nil {
		changes = slices.Insert(changes, 0, p.change(*d.Change)+" (blamed)")
	}
	for _, gap := range d.Gaps {
		gaps = append(gaps, gap.Source+": "+gap.Reason)
	}
	for _, o := range d.Objections {
		objections = append(objections, o.Role+": "+o.Text)
	}
	card.Blocks = blocks(bullets("What changed", changes[:min(len(changes), 4)]), chat.Block{Lines: []chat.Line{labelled("Cause", d.Cause)}},
		p.claims("Evidence", d.Claims), bullets("Review", objections), bullets("Ruled out", d.RuledOut), bullets("Could not see", gaps))
	return card
}

// FindingsCard shows the diagnosis of a recording.
func FindingsCard(found agent.Findings) chat.Card {
	p := painter{v: &agent.View{Evidence: found.Evidence, Incident: incident.Incident{OpenedAt: found.Onset}}, zone: time.UTC}
	look := agent.Look{Diagnosis: found.Diagnosis}
	var suspects []string
	for i, s := range found.Suspects[:min(len(found.Suspects), 5)] {
		suspects = append(suspects, fmt.Sprintf("%d. %s (score %.2f)", i+1, s.Service, s.Score))
	}
	card := p.verdict(look)
	card.Blocks = append(card.Blocks, blocks(chat.Block{Heading: "Suspects", Lines: lines(suspects)}, footnote(phrase.Dots(author(look), dropped(found.Dropped))))...)
	return card
}

func author(look agent.Look) string {
	switch d := look.Diagnosis; {
	case d.Model != "":
		return strings.TrimSpace("by " + d.Model + ", with each claim checked. " + d.Remark)
	case look.Revising:
		return "by the rules, while the model looks further"
	case d.Remark != "":
		return "by the rules. " + d.Remark
	}
	return "by the rules, with no model"
}

func dropped(n int) string {
	if n == 0 {
		return ""
	}
	return phrase.Count(n, "unsupported claim") + " dropped"
}

func markedAs(feedback string) string {
	if feedback == "" {
		return ""
	}
	return "marked " + feedback
}

// claims gives each with its citations. A claim in the model's words is followed by the evidence's own.
func (p painter) claims(heading string, claims []incident.Claim) chat.Block {
	block := chat.Block{Kind: chat.Bullets, Heading: heading}
	for _, claim := range claims {
		line := chat.Line{chat.T(claim.Text)}
		for i, id := range claim.Evidence {
			e, _ := p.v.Cited(id)
			line = append(line, chat.T(" "), p.citation(id, e))
			own := strings.Contains(claim.Text, strings.TrimSuffix(incident.Shorten(e.Text, 60), "…"))
			if i == 0 && !own && !strings.Contains(e.Text, "\n") {
				line = append(line, chat.T(" “"+incident.Shorten(e.Text, 140)+"”"))
			}
		}
		block.Lines = append(block.Lines, line)
	}
	return block
}

// citation links to the evidence in the console, or else to its source.
func (p painter) citation(id incident.EvidenceID, e incident.Evidence) chat.Span {
	span := chat.Span{Text: "[" + id.String() + "]", URL: e.Link}
	if p.link != "" {
		span.URL = p.link + "#" + id.String()
	}
	return span
}

// evidence is the private card behind Show evidence: what the diagnosis cites, and then the latest of the rest.
func (p painter) evidence() chat.Card {
	var cited []incident.EvidenceID
	if look := p.v.LastLook(); look != nil {
		for _, claim := range look.Diagnosis.Claims {
			cited = append(cited, claim.Evidence...)
		}
	}
	items := slices.Clone(p.v.Evidence)
	slices.SortStableFunc(items, func(a, b incident.Evidence) int {
		rank := func(e incident.Evidence) int {
			if slices.Contains(cited, e.ID) {
				return int(e.ID) - 1<<30
			}
			return -int(e.ID)
		}
		return cmp.Compare(rank(a), rank(b))
	})
	card := chat.Card{Title: "Evidence of " + p.v.ID.String()}
	for _, e := range items[:min(len(items), 8)] {
		head := chat.Line{chat.B(e.ID.String()), chat.T(" " + phrase.Dots(e.Tool, e.Service, p.clock(e.At)) + " ")}
		if e.Link != "" {
			head = append(head, chat.Span{Text: "Open in " + e.Source, URL: e.Link})
		}
		text := []string{incident.Shorten(e.Text, 400)}
		if e.Query != "" {
			text = append(text, "query: "+incident.Shorten(e.Query, 200))
		}
		if e.Cut {
			text = append(text, "(the source had more than was read)")
		}
		card.Blocks = append(card.Blocks, chat.Block{Lines: []chat.Line{head}}, chat.Block{Kind: chat.Preformatted, Lines: lines(text)})
	}
	card.Blocks = append(card.Blocks, p.where(fmt.Sprintf("%d of %s", min(len(items), 8), phrase.Count(len(items), "piece"))))
	return card
}
