package bot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/policy"
	"deputy/tools/action"
)

// A picker's values are digests of names, since a name can be longer than a platform allows.
const maxChoices = 25

func (b *Bot) reports() (labels []string, reports []agent.Report) {
	for _, env := range b.Agent.Environments {
		for _, service := range env.ServiceNames() {
			labels, reports = append(labels, service+" in "+env.Name), append(reports, agent.Report{Env: env.Name, Service: service})
		}
	}
	return labels, reports
}

func (b *Bot) pickForOpen(ctx context.Context, r *request) (chat.Reply, error) {
	if _, err := policy.Member(ctx, b.db.DB, r.actor); err != nil {
		return chat.Reply{}, err
	}
	labels, _ := b.reports()
	menu := chat.Menu{Prompt: "Which service?", Verb: verbPickOpen, ID: "service"}
	for _, label := range labels[:min(len(labels), maxChoices-1)] {
		menu.Choices = append(menu.Choices, chat.Choice{Label: label, Value: digest(label)})
	}
	menu.Choices = append(menu.Choices, chat.Choice{Label: "Another, or I do not know", Value: "other"})
	return show(chat.Card{Title: "Open an incident", Menus: []chat.Menu{menu}, Blocks: blocks(footnote("Usage: /" + b.Command + " open TEXT"))}), nil
}

func (b *Bot) openPicked(ctx context.Context, r *request) (chat.Reply, error) {
	var report agent.Report
	labels, reports := b.reports()
	if i := slices.IndexFunc(labels, func(label string) bool { return digest(label) == r.Target }); i >= 0 {
		report = reports[i]
	}
	report.Text = r.Values["text"]
	return b.report(ctx, r, report)
}

func (b *Bot) propose(ctx context.Context, r *request, id incident.ID, text string) (chat.Reply, error) {
	service, rest := cutWord(text)
	name, args := cutWord(rest)
	if service = bare(service); name == "" {
		offers, err := b.Agent.Offers(ctx, r.actor, id, service)
		return b.actionMenu(id, offers), err
	}
	choice, err := action.ParseChoice(service + " " + bare(name) + " " + args)
	if err != nil {
		return chat.Reply{}, err
	}
	reply, err := b.proposeChoice(ctx, r, id, choice)
	if incident.CodeOf(err) == incident.CodeNotFound {
		offers, _ := b.Agent.Offers(ctx, r.actor, id, "") // only for the hint
		var names []string
		for _, o := range offers {
			names = append(names, o.Service+" "+o.Name)
		}
		if near := nearest(choice.Service+" "+choice.Name, names); near != "" && !strings.EqualFold(near, choice.Service+" "+choice.Name) {
			err = incident.Invalid("%v Did you mean %s?", err, near)
		}
	}
	return reply, err
}

func (b *Bot) proposeChoice(ctx context.Context, r *request, id incident.ID, choice action.Choice) (chat.Reply, error) {
	p, err := b.Agent.Propose(ctx, r.actor, id, choice)
	if err != nil {
		return chat.Reply{}, err
	}
	return done(r, id, "Proposed %s. It waits for %s in the thread of %s.", p.Name(), p.Needs, id), nil
}

// actionMenu offers the actions, or first their services if they are too many.
func (b *Bot) actionMenu(id incident.ID, offers []action.Offer) chat.Reply {
	c, _ := b.find("propose")
	if len(offers) == 0 {
		return say("The configuration allows no action there.", "Usage: "+b.usage(c))
	}
	menu := chat.Menu{Prompt: "Which action?", Verb: verbPickAction, ID: id.String()}
	byService := len(offers) > maxChoices && offers[0].Service != offers[len(offers)-1].Service
	if byService {
		menu.Prompt, menu.Verb = "Which service?", verbPickService
	}
	for _, o := range offers {
		choice := chat.Choice{Label: o.Service + " " + o.Name, Value: digest(o.Service + " " + o.Name)}
		if byService {
			choice = chat.Choice{Label: o.Service, Value: digest(o.Service)}
		}
		if !slices.Contains(menu.Choices, choice) && len(menu.Choices) < maxChoices {
			menu.Choices = append(menu.Choices, choice)
		}
	}
	return show(chat.Card{Title: "Propose an action for " + id.String(), Menus: []chat.Menu{menu}, Blocks: blocks(footnote("Usage: " + b.usage(c)))})
}

func (b *Bot) pickAction(ctx context.Context, r *request, id incident.ID, service string) (chat.Reply, error) {
	offers, err := b.Agent.Offers(ctx, r.actor, id, "")
	return b.actionMenu(id, slices.DeleteFunc(offers, func(o action.Offer) bool { return service != "" && digest(o.Service) != service })), err
}

// proposePicked proposes the picked action, after asking for its arguments if it takes any.
func (b *Bot) proposePicked(ctx context.Context, r *request, id incident.ID, picked string) (chat.Reply, error) {
	offers, err := b.Agent.Offers(ctx, r.actor, id, "")
	i := slices.IndexFunc(offers, func(o action.Offer) bool { return digest(o.Service+" "+o.Name) == picked })
	if err != nil || i < 0 {
		return chat.Reply{}, cmp.Or(err, incident.NotFound("That action is no longer on offer."))
	}
	o := offers[i]
	if len(o.Params) == 0 || r.Kind == chat.Submit {
		args := map[string]string{}
		for name, value := range r.Values {
			args[name] = strings.TrimSpace(value)
		}
		return b.proposeChoice(ctx, r, id, action.Choice{Service: o.Service, Name: o.Name, Args: args})
	}
	form := &chat.Form{Title: o.Name, Verb: verbArguments, ID: id.String() + "/" + picked, Submit: "Propose"}
	for _, name := range slices.Sorted(maps.Keys(o.Params))[:min(len(o.Params), 5)] {
		p := o.Params[name]
		form.Fields = append(form.Fields, chat.Field{Name: name, Label: name, Hint: hint(p), Optional: p.Optional || p.Default != ""})
	}
	return chat.Reply{Form: form}, nil
}

func hint(p action.Param) string {
	parts := []string{strings.Join(p.Choices, ", ")}
	if p.Min != nil {
		parts = append(parts, fmt.Sprint("at least ", *p.Min))
	}
	if p.Max != nil {
		parts = append(parts, fmt.Sprint("at most ", *p.Max))
	}
	if p.Default != "" {
		parts = append(parts, "default "+p.Default)
	}
	return phrase.Dots(parts...)
}
