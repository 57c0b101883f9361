package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/policy"
	"deputy/tools"
	"deputy/tools/action"
)

// MaxPlanText is the most characters of a plan that every chat platform can show whole.
const MaxPlanText = 1350

// Spelled is a plan as the approval card shows it. Code writes it from the fields that will run.
type Spelled struct {
	Steps    []string `json:"steps"`
	Undo     []string `json:"undo,omitempty"`
	Criteria []string `json:"criteria,omitempty"`
}

// Spell writes out a plan in full.
func Spell(plan incident.Plan) (s Spelled) {
	spell := func(steps []incident.Step) (lines []string) {
		for _, step := range steps {
			text := step.String() + "\n  → " + step.Target
			for _, key := range slices.Sorted(maps.Keys(step.Expect)) {
				if key != action.Definition && key != action.RecordedChange {
					text += "\n  if " + key + " is still " + step.Expect[key]
				}
			}
			lines = append(lines, text)
		}
		return lines
	}
	s.Steps, s.Undo = spell(plan.Steps), spell(plan.Undo)
	for _, c := range plan.Criteria {
		s.Criteria = append(s.Criteria, spellCriterion(c))
	}
	return s
}

// draw puts a plan to policy and to a dry run, and returns its terms.
func (a *Agent) draw(ctx context.Context, env *Environment, facts policy.Facts, edges []incident.Edge) (t Terms, err error) {
	spelled := Spell(facts.Plan)
	if n := utf8.RuneCountInString(strings.Join(slices.Concat(spelled.Steps, spelled.Undo), "\n")); n > MaxPlanText {
		return t, incident.Conflict("The plan is %d characters long, and a card can show %d. Deputy runs nothing that it cannot show whole.", n, MaxPlanText)
	}
	facts.Env = env.Name
	facts.Dependents = len(newGraph(slices.Concat(edges, env.graph.Load().edges)).dependents(facts.Plan.Services()...))
	t.Facts = facts
	if t.Needs, err = a.Policy.Evaluate(facts, a.DB.Now()); err != nil || a.Policy.ReadOnlyIn(env.Name) {
		return t, err
	}
	ctx, cancel := context.WithTimeout(ctx, tools.Timeout)
	defer cancel()
	t.DryRun, err = env.actions.DryRun(ctx, facts.Plan)
	return t, err
}

// propose stores a proposal. The caller has retired any that it replaces.
func (e *edit) propose(ctx context.Context, t Terms, requestedBy int64) (*Proposal, error) {
	p := &Proposal{ID: strings.ToLower(rand.Text()[:20]), Incident: e.inc.ID, Public: t.Plan.Steps[0].Kind == incident.Publish, Terms: t,
		RequestedBy: requestedBy, CreatedAt: e.Now, ExpiresAt: e.Now.Add(e.agent.Policy.Expiry), State: Pending, StateAt: e.Now,
		Decisions: []Decision{}, Actions: []Action{}}
	_, err := e.ExecContext(ctx, `
		INSERT INTO proposals (id, incident_id, public, terms, requested_by, created_at, expires_at, state, state_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $6)`, p.ID, p.Incident, p.Public, store.JSON[Terms]{V: t}, requestedBy, e.Now, p.ExpiresAt, p.State)
	e.record(incident.EventProposed, fmt.Sprintf("%s proposed %s. It is %s risk and needs %s.", e.who(), t.Name(), t.Needs.Risk.Level(), t.Needs), p)
	e.enqueueFor(p, jobRemind, p.nextReminder())
	if !p.Public {
		e.enter(incident.Awaiting)
	}
	return p, err
}

// authorised reads an incident for one of its responders, before slow work that
// must stay outside a transaction. The transaction that follows checks again.
func (a *Agent) authorised(ctx context.Context, actor policy.Actor, id incident.ID, what string, check func(*edit) error) (inc incident.Incident, err error) {
	err = a.respond(ctx, actor, id, what, func(e *edit) error {
		inc = e.inc
		return check(e)
	})
	return inc, err
}

// Propose puts an allowed action to the owners, in place of any proposal that is pending.
func (a *Agent) Propose(ctx context.Context, actor policy.Actor, id incident.ID, choice action.Choice) (*Proposal, error) {
	what := "propose " + clean(choice.Service+" "+choice.Name, 300)
	inc, err := a.authorised(ctx, actor, id, what, func(e *edit) error {
		choice.Service = e.env.Service(choice.Service)
		if err := mustRespond(ctx, e, e.by, e.inc.Env, []string{choice.Service}); err != nil {
			return err
		}
		return e.mustBeOpen()
	})
	if err != nil {
		return nil, err
	}
	env := a.EnvironmentOf(inc.Env)
	facts, err := a.planChoice(ctx, env, inc, choice)
	if err != nil {
		return nil, err
	}
	return a.request(ctx, actor, inc, what, facts, 0)
}

func (a *Agent) planChoice(ctx context.Context, env *Environment, inc incident.Incident, choice action.Choice) (facts policy.Facts, err error) {
	// An argument is stored and shown as it will be sent, so it cannot be masked.
	for name, value := range choice.Args {
		if redact.Value(name, value) != value {
			return facts, incident.Invalid("%s looks like a secret or personal data, or holds hidden characters. A card shows every argument, so Deputy does not take it.", name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, tools.Timeout)
	defer cancel()
	changes, err := recordedChanges(ctx, a.DB.DB, env.Name, inc.StartedAt.Add(-changeWindow))
	if err != nil {
		return facts, err
	}
	alerts, err := sampleAlerts(ctx, a.DB.DB, inc.ID)
	if err != nil {
		return facts, err
	}
	facts = policy.Facts{Env: env.Name, Kind: inc.Kind, Severity: inc.Severity}
	if facts.Plan, err = env.actions.Plan(ctx, choice, changes); err == nil {
		addCriteria(env, &facts.Plan, inc, ruledAlerts(ctx, env, alerts))
	}
	return facts, err
}

// request proposes a plan for a person. If askedBy is not 0, that person asked first and stays the one who may not approve.
func (a *Agent) request(ctx context.Context, actor policy.Actor, inc incident.Incident, what string, facts policy.Facts, askedBy int64) (p *Proposal, err error) {
	terms, drawn := a.draw(ctx, a.EnvironmentOf(inc.Env), facts, nil)
	err = a.respond(ctx, actor, inc.ID, what, func(e *edit) error {
		if drawn != nil {
			return drawn // here, so that the refusal is logged
		}
		if err := a.Policy.Writable(ctx, e, e.inc.Env); err != nil {
			return err
		}
		if err := e.mustSuit(facts.Plan); err != nil {
			return err
		}
		live, err := e.liveProposal(ctx, facts.Plan.Steps[0].Kind == incident.Publish)
		if err == nil && live != nil {
			if live.State != Pending {
				return incident.Conflict("%s is under way. Wait for its outcome.", live.Name())
			}
			err = e.move(ctx, live, Superseded, e.who()+" proposed something else.")
		}
		if askedBy == 0 {
			askedBy = e.by.ID
		}
		if err == nil {
			p, err = e.propose(ctx, terms, askedBy)
		}
		return err
	})
	return p, err
}

// ProposeAgain renews a proposal that lapsed. Deputy's own is drawn afresh from a new look.
func (a *Agent) ProposeAgain(ctx context.Context, actor policy.Actor, proposal string) error {
	id, err := incidentOf(ctx, a.DB.DB, proposal)
	if err != nil {
		return err
	}
	var old *Proposal
	inc, err := a.authorised(ctx, actor, id, "propose again", withProposal(ctx, proposal, func(e *edit, p *Proposal) error {
		live, err := e.liveProposal(ctx, p.Public)
		switch old = p; {
		case err != nil:
			return err
		case !p.Renewable():
			return incident.Conflict("That proposal cannot be renewed: it is %s.", p.State)
		case live != nil:
			return incident.Conflict("There is a newer proposal: %s.", live.Name())
		case p.RequestedBy == 0:
			return e.lookAgain()
		}
		return nil
	}))
	if err == nil && old.RequestedBy != 0 {
		_, err = a.request(ctx, actor, inc, "propose again", old.Facts, old.RequestedBy)
	}
	return err
}

// Renewable reports whether the proposal lapsed without a write.
func (p *Proposal) Renewable() bool {
	return p.State == Expired || p.State == Withdrawn && len(p.Actions) == 0
}

// Offers lists the actions that could be proposed for one service, or for those involved in the incident.
func (a *Agent) Offers(ctx context.Context, actor policy.Actor, id incident.ID, service string) ([]action.Offer, error) {
	actor.ReadOnly = false // listing changes nothing
	inc, err := a.authorised(ctx, actor, id, "list actions", (*edit).mustBeOpen)
	if err != nil {
		return nil, err
	}
	env := a.EnvironmentOf(inc.Env)
	services := []string{env.Service(service)}
	if service == "" {
		services = distinct(slices.Concat(a.scopeOf(env, inc, nil).Services, env.ServiceNames()), 25)
	}
	ctx, cancel := context.WithTimeout(ctx, tools.Timeout)
	defer cancel()
	var offers []action.Offer
	for _, name := range services {
		more, _ := env.actions.Offers(ctx, name) // what cannot be listed now cannot be proposed either
		offers = append(offers, slices.DeleteFunc(more, func(o action.Offer) bool { return o.Withheld != "" })...)
	}
	return offers, nil
}

// nextReminder is when an unanswered proposal next needs attention: a reminder, a page, and then its expiry.
func (p *Proposal) nextReminder() time.Time {
	if p.Reminders > 1 {
		return p.ExpiresAt
	}
	return p.CreatedAt.Add(p.ExpiresAt.Sub(p.CreatedAt) * time.Duration(p.Reminders+1) / 6)
}

func (a *Agent) remind(ctx context.Context, id string) (again time.Time, err error) {
	err = a.editProposal(ctx, id, func(e *edit, p *Proposal) error {
		if p.State != Pending {
			return nil
		}
		waited := incident.Span(e.Now.Sub(p.CreatedAt))
		if !e.Now.Before(p.ExpiresAt) {
			if !p.Public {
				e.escalate("Nobody decided on "+p.Name()+" in time, so nothing was changed.", true)
			}
			return e.move(ctx, p, Expired, "Nobody decided within "+incident.Span(p.ExpiresAt.Sub(p.CreatedAt))+".")
		}
		if again = p.nextReminder(); e.Now.Before(again) {
			return nil
		}
		if p.Reminders++; p.Reminders == 1 {
			e.record(incident.EventReminded, p.Name()+" has waited "+waited+" for a decision.", ProposalEvent{Proposal: p.ID})
		} else if !p.Public {
			e.page(p.Name() + " has waited " + waited + " for approval.")
		}
		again = p.nextReminder()
		_, err := e.ExecContext(ctx, `UPDATE proposals SET reminders = $2 WHERE id = $1`, id, p.Reminders)
		return err
	})
	return again, err
}
