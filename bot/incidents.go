package bot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/policy"
)

func (b *Bot) open(ctx context.Context, r *request, _ incident.ID, text string) (chat.Reply, error) {
	settings, text := cutSettings(text)
	if text == "" && len(settings) == 0 {
		return b.pickForOpen(ctx, r)
	}
	return b.report(ctx, r, agent.Report{Text: text, Env: settings["env"], Service: settings["service"], Severity: settings["severity"]})
}

func (b *Bot) report(ctx context.Context, r *request, report agent.Report) (chat.Reply, error) {
	inc, err := b.Agent.Open(ctx, r.actor, report)
	return sayf("Opened %s in %s. Its thread is on its way.", inc.ID, inc.Env), err
}

func (b *Bot) drill(ctx context.Context, r *request, _ incident.ID, rest string) (chat.Reply, error) {
	if rest != "" {
		return chat.Reply{}, errUsage
	}
	inc, err := b.Agent.StartDrill(ctx, r.actor)
	return sayf("Opened %s as a drill. Its thread is on its way. It changes nothing real and pages nobody, and any owner can approve its fix.", inc.ID), err
}

func (b *Bot) list(ctx context.Context, r *request, _ incident.ID, which string) (chat.Reply, error) {
	const most = 20
	all := strings.EqualFold(bare(which), "all")
	if !all && which != "" && !strings.EqualFold(bare(which), "open") {
		return chat.Reply{}, errUsage
	}
	found, err := b.Agent.Incidents(ctx, r.actor, agent.Filter{Open: !all, Limit: most + 1})
	if err != nil || len(found) == 0 {
		return say("No incident is open."), err
	}
	list := chat.Block{Kind: chat.Bullets}
	for _, inc := range found[:min(len(found), most)] {
		facts := phrase.Dots(inc.Env, string(inc.Severity), cmp.Or(string(inc.Outcome), string(inc.State)), incident.Span(b.db.Now().Sub(inc.OpenedAt))+" ago")
		list.Lines = append(list.Lines, chat.Line{{Text: inc.ID.String(), Style: chat.Bold, URL: b.Agent.Link(inc.ID)}, chat.T(" " + incident.Shorten(inc.Title, 70) + " (" + facts + ")")})
	}
	card := chat.Card{Title: map[bool]string{true: "Latest incidents", false: "Open incidents"}[all], Blocks: []chat.Block{list}}
	if len(found) > most {
		card.Blocks = append(card.Blocks, footnote(fmt.Sprintf("These are the latest %d. There are more.", most)))
	}
	return show(card), nil
}

func (b *Bot) view(ctx context.Context, r *request, id incident.ID, paint func(painter) chat.Card) (chat.Reply, error) {
	v, err := b.Agent.Incident(ctx, r.actor, id)
	if err != nil {
		return chat.Reply{}, err
	}
	return show(paint(b.painter(v, r.User.Platform))), nil
}

func (b *Bot) status(ctx context.Context, r *request, id incident.ID, _ string) (chat.Reply, error) {
	return b.view(ctx, r, id, painter.headline)
}

// done confirms to someone who is not in the thread. In it, the thread shows the result.
func done(r *request, id incident.ID, format string, a ...any) chat.Reply {
	if r.here == id && r.Kind == chat.Mention {
		return chat.Reply{}
	}
	return sayf(format, a...)
}

func (b *Bot) ask(ctx context.Context, r *request, id incident.ID, text string) (chat.Reply, error) {
	return done(r, id, "Looking into it. The answer will be in the thread of %s.", id), b.Agent.Ask(ctx, r.actor, id, text)
}

func (b *Bot) note(ctx context.Context, r *request, id incident.ID, text string) (chat.Reply, error) {
	return done(r, id, "Noted on %s.", id), b.Agent.Note(ctx, r.actor, id, text)
}

// save is the "Save to timeline" message action.
func (b *Bot) save(ctx context.Context, r *request) (chat.Reply, error) {
	if r.here == 0 {
		return chat.Reply{}, incident.Invalid("That message is not in an incident's thread. Use /%s note INC TEXT.", b.Command)
	}
	author := r.Author
	if id, ok := mentioned(r, author); ok {
		p, err := b.Agent.Whoami(ctx, policy.Actor{Identity: id})
		if err != nil {
			return chat.Reply{}, err
		}
		author = p.Name
	}
	return sayf("Saved to the timeline of %s.", r.here), b.Agent.Save(ctx, r.actor, r.here, author, r.Text)
}

func (b *Bot) take(ctx context.Context, r *request, id incident.ID, _ string) (chat.Reply, error) {
	return done(r, id, "You are on %s.", id), b.Agent.Take(ctx, r.actor, id)
}

func (b *Bot) update(ctx context.Context, r *request, id incident.ID, text string) (chat.Reply, error) {
	audience := "team"
	if word, rest := cutWord(text); slices.Contains(agent.Audiences, strings.ToLower(bare(word))) {
		audience, text = strings.ToLower(bare(word)), rest
	}
	p, err := b.Agent.Update(ctx, r.actor, id, audience, text)
	if p != nil {
		return sayf("The %s update is public, so it waits for approval in the thread of %s.", audience, id), err
	}
	return done(r, id, "Posted in the thread of %s.", id), err
}

func (b *Bot) resolve(ctx context.Context, r *request, id incident.ID, fixedBy string) (chat.Reply, error) {
	firing, err := b.Agent.Resolve(ctx, r.actor, id, fixedBy)
	if firing > 0 {
		return sayf("Resolved %s, with %s still firing. Repeats will not reopen it; a new firing will.", id, phrase.Count(firing, "alert")), err
	}
	return done(r, id, "Resolved %s.", id), err
}

func (b *Bot) requestPostmortem(ctx context.Context, r *request, id incident.ID, _ string) (chat.Reply, error) {
	return done(r, id, "The draft will be in the thread of %s.", id), b.Agent.RequestPostmortem(ctx, r.actor, id)
}

func (b *Bot) set(ctx context.Context, r *request, id incident.ID, text string) (reply chat.Reply, err error) {
	if field, value := cutWord(text); !strings.Contains(text, "=") {
		text = bare(field) + "=" + strings.TrimPrefix(value, "to ")
	}
	settings, rest := cutSettings(text)
	if rest != "" || settings["env"] != "" || len(settings) == 0 {
		return reply, errUsage
	}
	if severity := settings["severity"]; severity != "" {
		err = b.Agent.SetSeverity(ctx, r.actor, id, severity)
	}
	if service := settings["service"]; service != "" && err == nil {
		err = b.Agent.SetService(ctx, r.actor, id, service)
	}
	return done(r, id, "Corrected %s.", id), err
}

func (b *Bot) merge(ctx context.Context, r *request, id incident.ID, text string) (chat.Reply, error) {
	if word, rest := cutWord(text); strings.EqualFold(word, "into") || strings.EqualFold(word, "with") {
		text = rest
	}
	into, rest, named := cutIncident(text, 0, false)
	if text == "" && r.here != 0 {
		id, into = r.here, id
	} else if !named || rest != "" {
		return chat.Reply{}, errUsage
	}
	return sayf("Merged %s into %s.", id, into), b.Agent.Merge(ctx, r.actor, id, into)
}

func (b *Bot) split(ctx context.Context, r *request, id incident.ID, service string) (chat.Reply, error) {
	split, err := b.Agent.Split(ctx, r.actor, id, bare(service))
	return sayf("%s is now %s.", bare(service), split), err
}

func (b *Bot) mute(ctx context.Context, r *request, id incident.ID, text string) (chat.Reply, error) {
	span, ok := parseSpan(text)
	if !ok {
		return chat.Reply{}, incident.Invalid("Say for how long, with a unit: 30m, 2h or 1d.")
	}
	return done(r, id, "Muted the alerts of %s for %s.", id, incident.Span(span)), b.Agent.Mute(ctx, r.actor, id, span)
}

func (b *Bot) unmute(ctx context.Context, r *request, id incident.ID, _ string) (chat.Reply, error) {
	return done(r, id, "Unmuted the alerts of %s.", id), b.Agent.Mute(ctx, r.actor, id, 0)
}
