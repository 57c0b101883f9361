package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"deputy/agent/review"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/policy"
	"deputy/tools"
)

// maxTicket is the most characters of a ticket. An email with its history is longer than what a person types in chat.
const maxTicket = 32_000

// maskTicket keeps an email or a phone number in the clear only if one of the environment's lookups takes it.
func (a *Agent) maskTicket(t *incident.Ticket) error {
	if n := utf8.RuneCountInString(t.Text); n > maxTicket {
		return incident.Invalid("The ticket is %d characters long. The limit is %d.", n, maxTicket)
	}
	env := a.Environment(clean(t.Env, 100))
	t.ID, t.Env = identifier(strings.TrimSpace(t.ID)), env.Name
	t.Text, t.Clear = redact.Customer(t.Text)
	maps.DeleteFunc(t.Clear, func(_, value string) bool {
		return !slices.ContainsFunc(env.Tools, func(tool tools.Tool) bool { return tool.Needs != nil && tool.Needs(value) })
	})
	if t.Text = strings.TrimSpace(t.Text); t.Text == "" {
		return incident.Invalid("The ticket is empty.")
	}
	return nil
}

// OpenTicket has a customer's report investigated. One whose id is already known joins that incident.
func (a *Agent) OpenTicket(ctx context.Context, actor policy.Actor, t incident.Ticket) (inc incident.Incident, err error) {
	if err := a.maskTicket(&t); err != nil {
		return inc, err
	}
	err = policy.Act(ctx, a.DB, actor, 0, "open a ticket", func(tx *store.Tx, p policy.Person) error {
		if err := mustRespond(ctx, tx, p, t.Env, nil); err != nil {
			return err
		} else if !a.Environment(t.Env).known {
			return incident.Invalid("There is no environment %q.", t.Env)
		}
		if err := lockAlerts(ctx, tx); err != nil {
			return err
		}
		inc, err = a.takeTicket(ctx, tx, t, p)
		return err
	})
	return inc, err
}

// takeTicket opens a masked ticket's incident, or joins it. The caller holds lockAlerts.
func (a *Agent) takeTicket(ctx context.Context, tx *store.Tx, t incident.Ticket, by policy.Person) (incident.Incident, error) {
	var first []incident.ID
	err := tx.SelectContext(ctx, &first, `SELECT incident_id FROM tickets WHERE env = $1 AND id = $2`, t.Env, t.ID)
	if err != nil {
		return incident.Incident{}, err
	}
	var e *edit
	if len(first) > 0 {
		if e, err = a.lock(ctx, tx, first[0]); err == nil {
			err = e.followUp(ctx, t)
		}
	} else if e, err = a.create(ctx, tx, incident.Incident{Env: t.Env, Kind: incident.KindTicket, Title: t.Text, Text: t.Text, Severity: incident.Warning}, by); err == nil && t.ID != "" {
		_, err = tx.ExecContext(ctx, `INSERT INTO tickets VALUES ($1, $2, $3)`, t.Env, t.ID, e.inc.ID)
	}
	if err == nil && len(first) == 0 && len(t.Clear) > 0 {
		_, err = tx.ExecContext(ctx, `INSERT INTO clear_values SELECT $1, key, value FROM json_each_text($2)`, e.inc.ID, store.JSON[map[string]string]{V: t.Clear})
	}
	if err != nil {
		return incident.Incident{}, err
	}
	return e.inc, e.save(ctx)
}

// followUp shows a repeat's new words in the thread. A customer who writes again after the close gets a person.
func (e *edit) followUp(ctx context.Context, t incident.Ticket) error {
	text := "The ticket was sent again, and now says: " + incident.Shorten(t.Text, maxText)
	var told bool
	err := e.GetContext(ctx, &told, `SELECT EXISTS (SELECT FROM events WHERE incident_id = $1 AND kind = $2 AND text = $3)`, e.inc.ID, incident.EventNotice, redact.Text(text))
	if err != nil || told || t.Text == e.inc.Text {
		return err
	}
	if e.log(incident.EventNotice, "%s", text); !e.inc.Open() {
		e.inc.State, e.inc.Outcome, e.inc.MergedInto, e.inc.ResolvedAt = incident.Investigating, "", 0, time.Time{}
		e.escalate("The customer wrote again after the ticket was closed.", false)
	}
	return nil
}

// gatherTicket reads records instead of metrics: one customer's trouble shows
// in none, and whatever else is abnormal just now is not this ticket's to mend.
func (a *Agent) gatherTicket(ctx context.Context, env *Environment, inc incident.Incident) (Facts, error) {
	facts := Facts{Withheld: map[string][]string{}}
	c := &facts.Case
	c.Incident, c.Scope, c.Ranking.Confidence = inc, a.scopeOf(env, inc, nil), incident.NoConfidence
	r := a.retrieve(ctx, inc, nil)
	evidence, err := ledger{a, inc.ID}.Evidence(ctx)
	if err != nil {
		return facts, err
	}
	c.Context = slices.DeleteFunc(evidence, func(e incident.Evidence) bool { return e.Tool != noteTool })
	err = a.inform(ctx, env, &facts, r)
	return facts, err
}

// closes reports whether a conclusion ends a ticket. Only the first can: after it, a person is involved.
func (e *edit) closes(found conclusion) bool {
	return e.inc.Kind == incident.KindTicket && found.Settled && found.first && found.terms == nil && !review.Planted(e.inc.Text)
}

// followTicket handles what only a ticket can come to. It reports false if the usual course applies.
func (e *edit) followTicket(ctx context.Context, found conclusion) (bool, error) {
	switch {
	case e.inc.Kind != incident.KindTicket:
		return false, nil
	case e.closes(found):
		return true, e.resolve(ctx, incident.Closed, "The records show nothing to mend, so nothing was changed.")
	case found.terms == nil && found.Settled:
		e.escalate("The records show nothing to mend. Read the ticket, and resolve it if you agree.", false)
		return true, nil
	case found.terms == nil:
		return false, nil
	}
	twin, err := e.sameFix(ctx, found.terms.Plan, true)
	switch {
	case err != nil || twin == nil:
		return false, err
	case !twin.State.Live():
		e.escalate(fmt.Sprintf("%s already ran in %s (%s), so Deputy does not propose it again.", twin.Name(), twin.Incident, twin.State), false)
		return true, nil
	}
	e.Record(incident.Event{Incident: twin.Incident, Kind: incident.EventNotice,
		Text: fmt.Sprintf("%s needs the same fix, and was merged into this ticket. It says: %s", e.inc.ID, incident.Shorten(e.inc.Text, 1000))}, nil)
	for _, kind := range e.agent.watchers {
		e.Enqueue(store.Job{Kind: kind, Subject: fmt.Sprint(int64(twin.Incident))})
	}
	e.inc.MergedInto = twin.Incident
	return true, e.resolve(ctx, incident.Merged, fmt.Sprintf("%s already has %s in hand, so this ticket was merged into it.", twin.Incident, twin.Name()))
}

// sameFix finds another ticket's proposal of these very steps that is under way, or wrote in
// the last day, or, if pending counts, awaits a decision. It holds a lock on those steps.
func (e *edit) sameFix(ctx context.Context, plan incident.Plan, pending bool) (*Proposal, error) {
	if _, err := e.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('deputy fixes'), hashtext($1))`, plan.String()); err != nil {
		return nil, err
	}
	others, err := readProposals(ctx, e, `state_at > $1 AND incident_id <> $2 AND NOT public AND terms->>'env' = $3 AND terms->>'kind' = $4
		AND coalesce(terms::jsonb#>'{plan,steps,0,args}', '{}') = coalesce(nullif($5::jsonb, 'null'), '{}')`,
		e.Now.Add(-24*time.Hour), e.inc.ID, e.inc.Env, incident.KindTicket, store.JSON[map[string]string]{V: plan.Steps[0].Args})
	for _, p := range slices.Backward(others) {
		if p.Plan.String() == plan.String() && (p.Wrote() || p.State.Live() && (pending || p.State != Pending)) {
			return p, nil
		}
	}
	return nil, err
}

// aboutRecord reports whether a proposal mends one customer's record. A restart is a change to the service, even from a ticket.
func aboutRecord(p *Proposal) bool {
	return p.Kind == incident.KindTicket && !slices.ContainsFunc(p.Plan.Steps, func(s incident.Step) bool { return s.Kind != incident.Custom })
}

// fixFree is a ticket's hold on its target. Tickets about different records share a service freely.
func (e *edit) fixFree(ctx context.Context, p *Proposal) error {
	twin, err := e.sameFix(ctx, p.Plan, false)
	// Once a person has seen the first outcome, they may ask for the fix again.
	if twin == nil || p.RequestedBy != 0 && !twin.State.Live() && twin.StateAt.Before(p.CreatedAt) {
		return err
	}
	return incident.Conflict("%s was already approved in %s (%s), and does not run twice.", twin.Name(), twin.Incident, twin.State)
}
