package bot

import (
	"context"
	"slices"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/policy"
)

// A Sheet is an incident's cards for a page, so that the console says what chat says. Citations link within the page.
type Sheet struct {
	// Facts are the environment, services, severity and duration.
	Facts   string
	Buttons []chat.Button
	// Diagnosis is nil before the first. The page shows its review and its evidence in full, apart.
	Diagnosis *chat.Card
	// Proposals and Talk, which is the answers, notes and closing summary, are newest first.
	Proposals []Offered
	Talk      []chat.Card
}

// Offered is a proposal's card, with the buttons that one person can use.
type Offered struct {
	agent.Approval
	Card chat.Card
}

func (b *Bot) pagePainter(v *agent.View) painter {
	p := b.painter(v, "console")
	p.link = "/incidents/" + v.ID.String()
	return p
}

// Sheet draws an incident for a reader.
func (b *Bot) Sheet(v *agent.View, reader policy.Person) Sheet {
	p := b.pagePainter(v)
	s := Sheet{Facts: p.facts(), Buttons: p.headline().Buttons}
	if v.Open() && b.Agent.EnvironmentOf(v.Env).Known() && !b.Agent.Policy.ReadOnlyIn(v.Env) {
		s.Buttons = slices.Insert(s.Buttons, 0, chat.Button{Label: "Pick an action", Verb: verbPickService, ID: v.ID.String()})
	}
	if last := v.LastLook(); last != nil {
		look := *last
		look.Diagnosis.Objections = nil
		card := p.diagnosis(look, true)
		card.Buttons = slices.DeleteFunc(card.Buttons, func(b chat.Button) bool { return b.Verb == verbEvidence })
		s.Diagnosis = &card
	}
	for _, pr := range slices.Backward(v.Proposals) {
		s.Proposals = append(s.Proposals, b.Offer(b.Agent.Approval(v, pr, reader)))
	}
	for _, e := range slices.Backward(v.Events) {
		switch e.Kind {
		case incident.EventAnswer, incident.EventUpdate, incident.EventNote, incident.EventFixedBy, incident.EventResolved:
			s.Talk = append(s.Talk, p.messagesOf(e)[0].card)
		}
	}
	return s
}

// Offer draws a proposal.
func (b *Bot) Offer(a agent.Approval) Offered {
	card := b.pagePainter(a.Of).proposal(a.Proposal)
	card.Buttons = slices.DeleteFunc(card.Buttons, func(b chat.Button) bool {
		return b.Verb == verbApprove && !a.MayApprove || b.Verb == verbReject && !a.MayReject
	})
	return Offered{a, card}
}

// Press takes a card's button, menu or form from someone who is not in chat.
func (b *Bot) Press(ctx context.Context, actor policy.Actor, r chat.Request) (chat.Reply, error) {
	return b.click(ctx, &request{Request: r, actor: actor})
}
