package bot

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"deputy/agent"
	"deputy/agent/memory"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// ticket takes env= only from the front, since the rest is a customer's words.
func (b *Bot) ticket(ctx context.Context, r *request, _ incident.ID, text string) (chat.Reply, error) {
	t := incident.Ticket{Text: text}
	first, rest := cutWord(text)
	if settings, _ := cutSettings(first); settings["env"] != "" {
		t.Env, t.Text = settings["env"], rest
	}
	if t.Text == "" {
		return chat.Reply{}, errUsage
	}
	inc, err := b.Agent.OpenTicket(ctx, r.actor, t)
	return sayf("Opened %s in %s. Its thread is on its way.", inc.ID, inc.Env), err
}

func (b *Bot) lessons(ctx context.Context, r *request, _ incident.ID, text string) (chat.Reply, error) {
	settings, text := cutSettings(text)
	verb, rest := cutWord(text)
	switch strings.ToLower(bare(verb)) {
	case "", "list":
		return b.listLessons(ctx, r, memory.Filter{Env: settings["env"], Service: settings["service"]})
	case "add":
		l, err := b.Agent.AddLesson(ctx, r.actor, agent.Advice{Text: rest, Env: settings["env"], Service: settings["service"]})
		return sayf("Added lesson %d in %s.", l.ID, l.Env), err
	case "retract":
		if id, err := strconv.ParseInt(strings.TrimLeft(bare(rest), "#"), 10, 64); err == nil {
			return sayf("Retracted lesson %d. It will not be recalled again.", id), b.Agent.RetractLesson(ctx, r.actor, id)
		}
	}
	return chat.Reply{}, errUsage
}

func (b *Bot) listLessons(ctx context.Context, r *request, f memory.Filter) (chat.Reply, error) {
	const most = 10
	f.Limit = most + 1
	found, err := b.Agent.Lessons(ctx, r.actor, f)
	if err != nil || len(found) == 0 {
		return say("There are no lessons yet."), err
	}
	list := chat.Block{Kind: chat.Bullets}
	for _, l := range found[:min(len(found), most)] {
		list.Lines = append(list.Lines, chat.Line{chat.B(strconv.FormatInt(l.ID, 10)),
			chat.T(fmt.Sprintf(" %s (%s)", incident.Shorten(l.String(), 220), phrase.Dots(l.Env, l.Service)))})
	}
	card := chat.Card{Title: "Latest lessons", Blocks: []chat.Block{list}}
	if len(found) > most {
		card.Blocks = append(card.Blocks, footnote("There are more. Narrow the list with service=S or env=E."))
	}
	return show(card), nil
}
