package bot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/policy"
)

// A request is what a person did, with who they are and where they did it.
type request struct {
	chat.Request
	actor policy.Actor
	// here is the incident in whose thread it happened, or 0.
	here incident.ID
}

// Handle answers a request once, however many replicas get it. A failure is never silent.
func (b *Bot) Handle(ctx context.Context, r chat.Request) chat.Reply {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	reply, err := b.handleOnce(ctx, &request{Request: r,
		actor: policy.Actor{Identity: policy.Identity{Platform: r.User.Platform, Workspace: redact.Text(r.User.Workspace), User: r.User.ID}}})
	if refusal, ok := errors.AsType[*incident.Refusal](err); ok {
		return say(redact.Text(refusal.Message))
	} else if err != nil {
		b.db.Log.Error("a chat request failed", "platform", r.User.Platform, "verb", r.Verb, "error", err)
		return say(incident.NotCounted)
	}
	return reply
}

func (b *Bot) handleOnce(ctx context.Context, r *request) (chat.Reply, error) {
	// A request that is still unfinished after some seconds died with its replica, and may be taken again.
	var ours []incident.ID
	id := digest(r.User.Platform+r.ID) + digest(r.ID)
	err := b.db.Quick.SelectContext(ctx, &ours, `
		INSERT INTO interactions AS i (id) VALUES ($1)
		ON CONFLICT (id) DO UPDATE SET at = now() WHERE $4 OR NOT i.done AND i.at < now() - interval '30 seconds'
		RETURNING coalesce((SELECT max(incident_id) FROM messages WHERE key = 'headline' AND platform = $2 AND thread = $3 AND $3 <> ''), 0)`,
		id, r.User.Platform, r.Place.Thread, r.ID == "")
	if err != nil || len(ours) == 0 {
		return chat.Reply{Repeat: true}, err
	}
	r.here = ours[0]
	defer func() { _, _ = b.db.Quick.ExecContext(ctx, `UPDATE interactions SET done = true WHERE id = $1`, id) }()
	switch r.Kind {
	case chat.Command, chat.Mention:
		return b.runCommand(ctx, r)
	case chat.Save:
		return b.save(ctx, r)
	}
	return b.click(ctx, r)
}

// forgetInteractions drops ids that no platform will deliver again.
func (b *Bot) forgetInteractions(ctx context.Context, _ string) (time.Time, error) {
	_, err := b.db.Quick.ExecContext(ctx, `DELETE FROM interactions WHERE at < now() - interval '2 days'`)
	return b.db.Now().Add(time.Hour), err
}

func say(texts ...string) chat.Reply { return show(chat.Card{Blocks: blocks(paragraphs(texts...))}) }

func sayf(format string, a ...any) chat.Reply { return say(fmt.Sprintf(format, a...)) }

func show(card chat.Card) chat.Reply { return chat.Reply{Card: &card} }
