package bot

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/policy"
)

const headlineKey = "headline"

// A message is one that an incident should have.
type message struct {
	key  string
	at   time.Time
	card chat.Card
	// gist is what must show at once. An edit that leaves it the same is routine, and can wait for others.
	gist   string
	urgent bool
	// file makes the attachment, when the message is about to be posted. Nil from it means that there is none to make.
	file func(context.Context) *chat.File
}

// A painter turns one view into cards for one platform.
type painter struct {
	*Bot
	v        *agent.View
	platform string
	now      time.Time
	zone     *time.Location
	link     string // to the console
}

func (b *Bot) painter(v *agent.View, platform string) painter {
	return painter{b, v, platform, b.db.Now(), b.Agent.Zone, b.Agent.Link(v.ID)}
}

func proposalKey(p *agent.Proposal) string { return "proposal " + p.ID }

// thread returns the headline, and then the thread's messages in order.
func (p painter) thread() []message {
	var thread []message
	for i, look := range p.v.Looks {
		card := p.diagnosis(look, i == len(p.v.Looks)-1)
		thread = append(thread, message{key: "diagnosis " + strconv.Itoa(look.Number), at: look.At, card: card, gist: hash(card)})
	}
	for _, proposal := range p.v.Proposals {
		gist := fmt.Sprint(proposal.State, len(proposal.Decisions), len(proposal.Actions), proposal.Health, p.v.Open(), proposal == p.v.LastFix())
		if !proposal.State.Live() {
			gist += digest(proposal.Detail)
		}
		thread = append(thread, message{key: proposalKey(proposal), at: proposal.CreatedAt, card: p.proposal(proposal), gist: gist, urgent: proposal.State == agent.Pending})
	}
	for _, e := range p.v.Events {
		thread = append(thread, p.messagesOf(e)...)
	}
	if !p.noCharts {
		thread = append(thread, p.charts()...)
	}
	slices.SortStableFunc(thread, func(a, b message) int { return a.at.Compare(b.at) })
	gist := fmt.Sprint(p.v.State, p.v.Severity, p.v.Lead, p.v.Reason, p.cause())
	return append([]message{{key: headlineKey, card: p.headline(), gist: digest(gist)}}, thread...)
}

// clock writes a time in the team's zone, with the date if it is not on the day that the incident opened.
func (p painter) clock(t time.Time) string {
	t = t.In(p.zone)
	if t.Format(time.DateOnly) != p.v.OpenedAt.In(p.zone).Format(time.DateOnly) {
		return t.Format("Jan 2 15:04 MST")
	}
	return t.Format("15:04 MST")
}

// where is the footnote that puts the incident and its environment on a card.
func (p painter) where(more ...string) chat.Block {
	parts := append([]string{p.v.ID.String(), p.v.Env}, more...)
	if p.v.Drill {
		parts[1] = "DRILL, nothing here is real"
	}
	return footnote(phrase.Dots(parts...))
}

// mentions pings those of the people who have an account on this platform, and names the others.
func (p painter) mentions(people []policy.Person) chat.Line {
	var line chat.Line
	for i, person := range people[:min(len(people), 10)] {
		span := chat.T(person.Name)
		for _, id := range person.Identities {
			if id.Platform == p.platform && !p.v.Drill {
				span.Mention = id.User
			}
		}
		if i > 0 {
			line = append(line, chat.T(", "))
		}
		line = append(line, span)
	}
	return line
}

// dataOf decodes an event's data. What cannot be read leaves the zero value, and the event's text still shows.
func dataOf[T any](e incident.Event) (data T) {
	_ = json.Unmarshal(e.Data, &data)
	return data
}
