package bot

import (
	"cmp"
	"context"
	"net"
	"strings"

	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/policy"
)

// LoginLink is the address that signs a person in with a code. Without a public
// address it is the one that Deputy listens on, which works from the same machine.
func LoginLink(publicURL, listen, code string) string {
	host, port, _ := net.SplitHostPort(listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return cmp.Or(strings.TrimRight(publicURL, "/"), "http://"+net.JoinHostPort(host, cmp.Or(port, "8080"))) + "/login?code=" + code
}

func (b *Bot) login(ctx context.Context, r *request, _ incident.ID, _ string) (chat.Reply, error) {
	// Only the reply to a slash command is private on every platform.
	if r.Kind != chat.Command {
		return sayf("Type /%s login as a command, outside any thread, so that only you see the link.", b.Command), nil
	}
	code, err := b.Agent.People.Invite(ctx, r.actor, "")
	if err != nil {
		return chat.Reply{}, err
	}
	link := LoginLink(b.Agent.PublicURL, b.Listen, code)
	card := chat.Card{Blocks: []chat.Block{{Lines: []chat.Line{{{Text: "Sign in to the console", URL: link}}}},
		footnote("The link works once, within " + incident.Span(policy.LinkLife) + ". Whoever opens it acts as you, so share it with nobody.")}}
	if b.Agent.PublicURL == "" {
		card.Blocks = append(card.Blocks, paragraphs("Deputy has no public_url, so the link points at the address that it listens on. "+
			"If you reach the console at another, copy the link and paste it into the sign-in page there."))
	}
	return show(card), nil
}
