package bot

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
)

// messagesOf returns what an event adds to the thread. Most add nothing, because a card already shows them.
func (p painter) messagesOf(e incident.Event) []message {
	m := message{key: "event " + strconv.FormatInt(e.ID, 10), at: e.At}
	switch e.Kind {
	case incident.EventReopened:
		m.card = chat.Card{Title: "Reopened", Tone: chat.Alarm, Blocks: blocks(paragraphs(e.Text), p.where())}
	case incident.EventEscalated:
		m.card = p.escalation(e)
	case incident.EventReminded:
		m.card = p.reminder(e)
	case incident.EventAnswer:
		reply := dataOf[agent.Reply](e)
		m.card = chat.Card{Title: incident.Shorten(reply.Asked, 140),
			Blocks: blocks(p.claims("", reply.Claims), paragraphs(reply.Remark), p.where(reply.Model, dropped(reply.Dropped)))}
	case incident.EventUpdate:
		m.card = chat.Card{Title: "Update from " + e.Actor, Blocks: blocks(paragraphs(e.Text), p.where())}
	case incident.EventNote, incident.EventFixedBy, incident.EventNotice, incident.EventCorrected, incident.EventMuted:
		m.card = chat.Card{Blocks: blocks(paragraphs(e.Sentence()), p.where())}
	case incident.EventPostmortem:
		return []message{p.postmortem(e)}
	case incident.EventResolved:
		if m.card = p.summary(e); dataOf[agent.Resolution](e).Outcome != incident.Merged {
			if m.gist = hash(m.card); p.v.Kind == incident.KindTicket {
				return []message{m}
			}
			return []message{m, p.postmortem(e)}
		}
	default:
		return nil
	}
	return []message{m}
}

func (p painter) lastOf(kind incident.EventKind) int64 {
	for _, e := range slices.Backward(p.v.Events) {
		if e.Kind == kind {
			return e.ID
		}
	}
	return 0
}

func (p painter) escalation(e incident.Event) chat.Card {
	card := chat.Card{Title: "Needs a person", Tone: chat.Alarm}
	body := paragraphs(e.Text)
	if p.v.State == incident.NeedsPerson && e.ID == p.lastOf(e.Kind) {
		if owners := p.v.Owners(); dataOf[agent.Escalation](e).Call && len(owners) > 0 {
			body.Lines = append(body.Lines, append(labelled("Owners", ""), p.mentions(owners)...))
		}
		if p.Agent.EnvironmentOf(p.v.Env).Known() && !p.Agent.Policy.ReadOnlyIn(p.v.Env) {
			card.Buttons = []chat.Button{{Label: "Pick an action", Verb: verbPickService, ID: p.v.ID.String()}}
		}
	}
	card.Blocks = blocks(body, p.where())
	return card
}

func (p painter) reminder(e incident.Event) chat.Card {
	body, id := paragraphs(e.Text), dataOf[agent.ProposalEvent](e).Proposal
	for _, pr := range p.v.Proposals {
		if pr.ID == id && pr.State == agent.Pending {
			body.Lines = append(body.Lines, p.needs(pr))
		}
	}
	return chat.Card{Title: "Reminder", Tone: chat.Caution, Blocks: blocks(body, p.where())}
}

// summary closes the thread.
func (p painter) summary(e incident.Event) chat.Card {
	end := dataOf[agent.Resolution](e)
	card := chat.Card{Title: fmt.Sprintf("%s resolved after %s", p.v.ID, incident.Span(end.Lasted)), Tone: chat.Good}
	if end.Outcome == incident.Recovered {
		card.Title = fmt.Sprintf("%s recovered after %s", p.v.ID, incident.Span(end.Lasted))
	}
	body, times := paragraphs(e.Text), []string(nil)
	if !p.v.Open() && e.ID == p.lastOf(e.Kind) && end.Outcome != incident.Merged {
		if cause := p.cause(); cause != "" {
			body.Lines = append(body.Lines, labelled("Likely cause", cause))
		}
		for _, reached := range p.v.Milestones() {
			times = append(times, incident.Span(reached.After)+" to "+reached.Name)
		}
		if end.Outcome != incident.Recovered && p.lastOf(incident.EventFixedBy) == 0 && p.v.Kind != incident.KindTicket {
			card.Buttons = []chat.Button{{Label: "What fixed it?", Verb: verbAskFix, ID: p.v.ID.String()}}
		}
	}
	if end.AuditHead != "" {
		times = append(times, "audit head "+end.AuditHead)
	}
	card.Blocks = blocks(body, p.where(times...))
	return card
}

func (p painter) postmortem(e incident.Event) message {
	return message{key: "postmortem " + strconv.FormatInt(e.ID, 10), at: e.At, card: chat.Card{Title: "Postmortem draft", Blocks: blocks(p.where())},
		file: func(context.Context) *chat.File {
			return &chat.File{Name: p.v.ID.String() + "-postmortem.md", Alt: "Postmortem draft", Data: []byte(p.Agent.Postmortem(p.v))}
		}}
}
