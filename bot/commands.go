package bot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
)

// A command is one word after /incident.
type command struct {
	name, args, about string
	// run gets the incident if args begins with INC, and the rest of what was typed.
	run func(ctx context.Context, r *request, id incident.ID, rest string) (chat.Reply, error)
}

// errUsage has the command's usage line shown.
var errUsage = errors.New("usage")

func (b *Bot) commandTable() []command {
	return []command{
		{"open", "TEXT [service=S] [env=E] [severity=S]", "open an incident", b.open},
		{"list", "[all]", "the open incidents, or the latest", b.list},
		{"status", "INC", "how an incident stands", b.status},
		{"ask", "INC TEXT", "get an answer from the evidence", b.ask},
		{"note", "INC TEXT", "add what you know, and have the diagnosis revised", b.note},
		{"propose", "INC SERVICE ACTION [name=value]", "put an action to the owners", b.propose},
		{"take", "INC", "say that you are on it", b.take},
		{"update", "INC [team|status|customer] [TEXT]", "tell the team, or propose a public message", b.update},
		{"resolve", "INC [TEXT]", "close it, and say what fixed it", b.resolve},
		{"postmortem", "INC", "attach a draft", b.requestPostmortem},
		{"set", "INC service=S severity=S", "correct the service or the severity", b.set},
		{"merge", "INC INTO", "fold one incident into another", b.merge},
		{"split", "INC SERVICE", "give a service its own incident", b.split},
		{"mute", "INC TIME", "keep its alerts from opening another, as for 2h", b.mute},
		{"unmute", "INC", "end a mute", b.unmute},
		{"ticket", "[env=E] TEXT", "investigate a customer's report", b.ticket},
		{"lessons", "[add TEXT | retract N] [service=S] [env=E]", "list, add or retract lessons", b.lessons},
		{"drill", "", "practise on a simulated outage", b.drill},
		{"freeze", "[env=E] [TEXT]", "stop every write (admin)", b.freeze},
		{"unfreeze", "[env=E]", "allow writes again (admin)", b.unfreeze},
		{"roles", "[add NAME @USER | grant|revoke NAME ROLE [service=S] [env=E]]", "list or change roles", b.roles},
		{"whoami", "", "your identity and roles", b.whoami},
		{"login", "", "get a link to the console", b.login},
		{"help", "", "this list", b.help},
	}
}

func (b *Bot) usage(c command) string {
	return strings.TrimSpace(fmt.Sprintf("/%s %s %s", b.Command, c.name, c.args))
}

func (b *Bot) find(name string) (command, bool) {
	if i := slices.IndexFunc(b.commands, func(c command) bool { return c.name == name }); i >= 0 {
		return b.commands[i], true
	}
	return command{}, false
}

func (b *Bot) runCommand(ctx context.Context, r *request) (chat.Reply, error) {
	word, rest := cutWord(r.Text)
	if strings.EqualFold(word, "/"+b.Command) {
		word, rest = cutWord(rest)
	}
	c, known := b.find(strings.ToLower(strings.TrimLeft(bare(word), "-")))
	switch conversing := r.Kind == chat.Mention && r.here != 0; {
	case word == "":
		return b.help(ctx, r, 0, "")
	case conversing && (!known || c.isProse(rest)):
		return b.converse(ctx, r)
	case !known:
		return b.mistaken(word), nil
	}
	var id incident.ID
	if strings.HasPrefix(c.args, "INC") {
		var named bool
		if id, rest, named = cutIncident(rest, r.here, strings.Contains(c.args, "TEXT") || strings.Contains(c.args, "TIME")); !named {
			return say("Name the incident, like INC-42.", "Usage: "+b.usage(c)), nil
		}
	}
	reply, err := c.run(ctx, r, id, rest)
	if errors.Is(err, errUsage) {
		return say("Usage: "+b.usage(c), "That will "+strings.TrimSuffix(c.about, " (admin)")+"."), nil
	} else if incident.CodeOf(err) == incident.CodeInvalid {
		err = incident.Invalid("%v Usage: %s", err, b.usage(c))
	}
	return reply, err
}

// isProse reports whether a mention only happens to begin with the command's
// name, as in "open connections doubled" or "resolve it now, or wait?".
func (c command) isProse(rest string) bool {
	_, rest, _ = cutIncident(rest, 0, false)
	switch c.name {
	case "ask", "note":
		return false
	case "open", "ticket":
		return true
	}
	takesWords := strings.TrimPrefix(c.args, "INC") != "" && rest != "" && c.name != "list" || strings.EqualFold(rest, "all")
	return strings.HasSuffix(rest, "?") || rest != "" && !takesWords
}

// converse takes what was said to the bot in a thread: a question, a slip for a command, or else a note.
func (b *Bot) converse(ctx context.Context, r *request) (chat.Reply, error) {
	word, rest := cutWord(r.Text)
	switch said := strings.Trim(strings.NewReplacer("’", "", "'", "").Replace(strings.ToLower(r.Text)), " .!"); {
	case said == "im on it" || said == "on it" || said == "i am on it":
		return b.take(ctx, r, r.here, "")
	case isQuestion(r.Text):
		return b.ask(ctx, r, r.here, r.Text)
	case rest == "" || b.meantAsCommand(strings.ToLower(bare(word)), rest): // neither is a note, which would retire a proposal
		return b.mistaken(word), nil
	}
	return b.note(ctx, r, r.here, r.Text)
}

var decisions = []string{"approve", "approved", "reject", "lgtm"}

// meantAsCommand tells "approve it" and "propse checkout restart" from "updated the config".
func (b *Bot) meantAsCommand(word, rest string) bool {
	if slices.Contains(decisions, word) {
		return len(strings.Fields(rest)) <= 3
	}
	return slices.ContainsFunc(b.commands, func(c command) bool {
		return len(c.name) > 5 && !strings.HasPrefix(word, c.name) && phrase.Slip(word, c.name)
	})
}

func (b *Bot) mistaken(word string) chat.Reply {
	var names []string
	for _, c := range b.commands {
		names = append(names, c.name)
	}
	text := fmt.Sprintf("There is no command %q.", incident.Shorten(redact.Text(word), 40))
	if slices.Contains(decisions, strings.ToLower(bare(word))) {
		return say(text, "Decisions are made with the buttons on the proposal's card, which shows what will run.")
	}
	if c, ok := b.find(nearest(bare(word), names)); ok {
		return say(text+" Did you mean "+c.name+"?", "Usage: "+b.usage(c))
	}
	return say(text, fmt.Sprintf("Usage: /%s %s", b.Command, strings.Join(names, "|")))
}

func (b *Bot) help(context.Context, *request, incident.ID, string) (chat.Reply, error) {
	list := chat.Block{Kind: chat.Bullets}
	for _, c := range b.commands {
		list.Lines = append(list.Lines, chat.Line{chat.C(strings.TrimSpace(c.name + " " + c.args)), chat.T(" " + c.about)})
	}
	return show(chat.Card{Title: "/" + b.Command, Blocks: []chat.Block{list,
		footnote("In an incident's thread, mention the bot instead and leave out INC. A question gets an answer, and a statement becomes a note.")}}), nil
}
