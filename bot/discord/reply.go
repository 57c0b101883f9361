package discord

import (
	"context"
	"time"

	"github.com/bwmarrin/discordgo"

	"deputy/bot/chat"
)

// A response is the first answer to an interaction. Its data is a message or a modal.
type response struct {
	Type discordgo.InteractionResponseType `json:"type"`
	Data any                               `json:"data,omitempty"`
}

// A responder answers one interaction. Its ack writes to whichever transport brought it.
type responder struct {
	*Chat
	i   *interaction
	ack func(context.Context, response) error
	// replaces is set for the buttons of a confirmation, whose place the reply takes.
	replaces bool
}

// owns reports whether the interaction's original message is a private one.
// After any other click it is the card that everyone sees.
func (r *responder) owns() bool { return r.replaces || r.i.Message.ID == "" }

func (r *responder) show(ctx context.Context, m message) error {
	m.Mentions.Users = nil
	if r.replaces {
		return r.ack(ctx, response{discordgo.InteractionResponseUpdateMessage, m})
	}
	m.Flags = discordgo.MessageFlagsEphemeral
	return r.ack(ctx, response{discordgo.InteractionResponseChannelMessageWithSource, m})
}

// Every replica on the gateway hears each interaction, and only one can acknowledge it.
func taken(err error) bool {
	return code(err) == discordgo.ErrCodeInteractionHasAlreadyBeenAcknowledged
}

func unlessTaken(err error) error {
	if taken(err) {
		return nil
	}
	return err
}

// only answers without the handler.
func (r *responder) only(m message) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := unlessTaken(r.show(ctx, m)); err != nil {
		r.log.Warn("discord: acknowledging failed", "error", err)
	}
}

func (r *responder) Answer(ctx context.Context, reply chat.Reply) error {
	switch {
	case reply.Repeat:
		// The replica that took the request must get to acknowledge it first. This is only in case it died.
		sleep(ctx, time.Second)
		return r.Defer(ctx)
	case reply.Form != nil:
		return unlessTaken(r.ack(ctx, response{discordgo.InteractionResponseModal, renderForm(*reply.Form)}))
	case reply.Card == nil && r.owns():
		return unlessTaken(r.show(ctx, render(*received)))
	case reply.Card == nil:
		return r.Defer(ctx)
	case reply.Card.File != nil:
		if err := r.Defer(ctx); err != nil {
			return err
		}
	default:
		if err := r.show(ctx, render(*reply.Card)); !taken(err) {
			return err
		}
	}
	return r.FollowUp(ctx, reply.Card)
}

// Discord insists on a visible answer to a command.
var received = chat.Notice("Received.")

func (r *responder) Defer(ctx context.Context) error {
	if r.i.Message.ID != "" {
		return unlessTaken(r.ack(ctx, response{Type: discordgo.InteractionResponseDeferredMessageUpdate}))
	}
	private := struct {
		Flags discordgo.MessageFlags `json:"flags"`
	}{discordgo.MessageFlagsEphemeral}
	return unlessTaken(r.ack(ctx, response{discordgo.InteractionResponseDeferredChannelMessageWithSource, private}))
}

func (r *responder) FollowUp(ctx context.Context, card *chat.Card) error {
	if card == nil && !r.owns() {
		return nil
	} else if card == nil {
		card = received
	}
	m, hook := render(*card), "webhooks/"+r.i.Application+"/"+r.i.Token
	m.Mentions.Users = nil
	if r.owns() {
		return r.do(ctx, call{method: "PATCH", path: hook + "/messages/@original", in: m})
	}
	m.Flags = discordgo.MessageFlagsEphemeral
	return r.do(ctx, call{method: "POST", path: hook, in: m})
}

// direct answers a mention by direct message: only an interaction can have a private reply in place.
type direct struct {
	*Chat
	to posted
	at chat.Place
}

func (d direct) Answer(ctx context.Context, reply chat.Reply) error {
	return d.FollowUp(ctx, reply.Card)
}

func (d direct) Defer(context.Context) error { return nil }

// FollowUp keys its post by the mention, so that several replicas send one reply.
func (d direct) FollowUp(ctx context.Context, card *chat.Card) error {
	if card == nil {
		return nil
	}
	var dm channel
	err := d.do(ctx, call{method: "POST", path: "users/@me/channels", in: map[string]string{"recipient_id": d.to.Author.ID}, out: &dm})
	if err == nil {
		m := render(*card)
		m.Nonce, m.EnforceNonce = "dm"+d.to.ID, true
		err = d.do(ctx, call{method: "POST", path: "channels/" + dm.ID + "/messages", in: m})
	}
	if code(err) == 0 {
		return err
	}
	_, err = d.Post(ctx, chat.Post{Place: d.at, Key: "no" + d.to.ID, Card: chat.Card{Blocks: []chat.Block{{Lines: []chat.Line{{
		{Mention: d.to.Author.ID}, chat.T(" the answer is private, and your direct messages are closed. Use "), chat.C("/" + d.config.Command), chat.T(" here instead."),
	}}}}}})
	return err
}
