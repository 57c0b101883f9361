package bot

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/policy"
)

func (b *Bot) whoami(ctx context.Context, r *request, _ incident.ID, _ string) (chat.Reply, error) {
	p, err := b.Agent.Whoami(ctx, r.actor)
	if err != nil || p.ID != 0 {
		return sayf("You are %s (%s): %s.", p.Name, strings.TrimPrefix(r.actor.Identity.String(), "--"), p.Holdings()), err
	}
	return show(chat.Card{Blocks: []chat.Block{paragraphs("Deputy does not know you, so you have no role. Whoever runs it can add you:"),
		{Kind: chat.Preformatted, Lines: lines([]string{"deputy people add NAME " + r.actor.Identity.String(), "deputy roles grant NAME responder"})}}}), nil
}

var mention = regexp.MustCompile(`^<@!?(\w+)(?:\|[^>]*)?>$`)

// mentioned returns the account that a word mentions, taken to be in the speaker's workspace.
func mentioned(r *request, word string) (policy.Identity, bool) {
	id := r.actor.Identity
	m := mention.FindStringSubmatch(word)
	if m != nil {
		id.User = m[1]
	}
	return id, m != nil
}

func (b *Bot) roles(ctx context.Context, r *request, _ incident.ID, text string) (chat.Reply, error) {
	limits, text := cutSettings(text)
	words := strings.Fields(text)
	if len(words) == 0 || len(words) == 1 && strings.EqualFold(words[0], "list") {
		people, err := b.Agent.People.List(ctx, r.actor)
		var texts []string
		for _, p := range people {
			texts = append(texts, p.Name+": "+p.Holdings())
		}
		return show(chat.Card{Title: "People and roles", Blocks: blocks(bullets("", texts))}), err
	}
	if len(words) < 3 || limits["severity"] != "" {
		return chat.Reply{}, errUsage
	}
	verb, name, last := strings.ToLower(words[0]), strings.Join(words[1:len(words)-1], " "), words[len(words)-1]
	if id, ok := mentioned(r, last); ok && verb == "add" {
		return sayf("Registered %s.", name), b.Agent.People.Add(ctx, r.actor, name, id)
	}
	if id, ok := mentioned(r, name); ok {
		p, err := b.Agent.Whoami(ctx, policy.Actor{Identity: id})
		if err != nil || p.ID == 0 {
			return sayf("Deputy does not know them yet. First: /%s roles add NAME @USER", b.Command), err
		}
		name = p.Name
	}
	g := policy.Grant{Role: bare(last), Service: limits["service"], Env: limits["env"]}
	switch verb {
	case "grant":
		return sayf("%s is now %s.", name, g), b.Agent.People.Grant(ctx, r.actor, name, g)
	case "revoke":
		return sayf("%s is no longer %s.", name, g), b.Agent.People.Revoke(ctx, r.actor, name, g)
	}
	return chat.Reply{}, errUsage
}

// cutEnv takes the environment that a freeze names. Empty means all.
func (b *Bot) cutEnv(text string) (env, rest string, err error) {
	settings, rest := cutSettings(text)
	if settings["env"] == "" {
		if word := bare(rest); word != "" && b.Agent.Environment(word).Known() {
			return b.Agent.Environment(word).Name, "", nil
		}
		return "", strings.TrimSpace(text), nil
	}
	if known := b.Agent.Environment(settings["env"]); known.Known() {
		return known.Name, rest, nil
	}
	return "", "", incident.Invalid("There is no environment %q.", settings["env"])
}

func (b *Bot) freeze(ctx context.Context, r *request, _ incident.ID, text string) (chat.Reply, error) {
	env, reason, err := b.cutEnv(text)
	if err != nil {
		return chat.Reply{}, err
	}
	return say(fmt.Sprintf("Deputy will change nothing in %s until /%s unfreeze.", cmp.Or(env, "any environment"), b.Command)),
		policy.Freeze(ctx, b.db, r.actor, env, incident.Shorten(reason, 300))
}

func (b *Bot) unfreeze(ctx context.Context, r *request, _ incident.ID, text string) (chat.Reply, error) {
	env, rest, err := b.cutEnv(text)
	if err != nil || rest != "" {
		return chat.Reply{}, cmp.Or(err, errUsage)
	}
	return sayf("The freeze of %s is lifted.", cmp.Or(env, "every environment")), policy.Unfreeze(ctx, b.db, r.actor, env)
}
