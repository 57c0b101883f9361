package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/internal/telemetry"
	"deputy/policy"
)

// asDecider changes a proposal as a person who has a say in it.
func (a *Agent) asDecider(ctx context.Context, actor policy.Actor, id, what string, approve bool, fn func(*edit, *Proposal, policy.Gate) error) (err error) {
	ctx, span := telemetry.Start(ctx, "decision", what)
	defer func() { span.End(err) }()
	of, err := incidentOf(ctx, a.DB.DB, id)
	if err != nil {
		return err
	}
	span.Set("deputy.incident", of.String())
	span.Set("deputy.via", actor.Channel())
	return policy.Act(ctx, a.DB, actor, of, what, func(tx *store.Tx, person policy.Person) error {
		return a.editIn(ctx, tx, of, person, withProposal(ctx, id, func(e *edit, p *Proposal) error {
			// Today's policy may demand a role that the card did not. Whether it allows the plan at all is checked on approval.
			gate, _ := a.Policy.Regate(a.gate(p), e.Now)
			if err := gate.Admit(ctx, e, person, approve); err != nil {
				return err
			}
			return fn(e, p, gate)
		}))
	})
}

func (a *Agent) gate(p *Proposal) policy.Gate { return a.Policy.Gate(p.Facts, p.Needs, p.RequestedBy) }

// mustBePending is what takes the power from a stale button.
func (e *edit) mustBePending(p *Proposal) error {
	switch {
	case p.State == Pending && e.Now.Before(p.ExpiresAt):
		return nil
	case p.State == Pending || p.State == Expired:
		return incident.Conflict("This proposal has expired, and nothing was changed. Use Propose again.")
	case p.State == Superseded || p.State == Rejected:
		return incident.Conflict("This proposal was %s. %s", p.State, p.Detail)
	}
	return incident.Conflict("%s already approved this. Its state: %s.", p.Approvers(), p.State)
}

func (e *edit) addDecision(ctx context.Context, p *Proposal, actor policy.Actor, approve bool, text string) error {
	d := Decision{PersonID: e.by.ID, Person: e.by.Name, Approve: approve, Via: actor.Channel(), At: e.Now}
	p.Decisions = append(slices.DeleteFunc(p.Decisions, func(old Decision) bool { return old.PersonID == d.PersonID }), d)
	e.record(incident.EventDecided, text, struct {
		Proposal string `json:"proposal"`
		Decision
	}{p.ID, d})
	_, err := e.ExecContext(ctx, `
		INSERT INTO decisions VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (proposal_id, person_id) DO UPDATE SET approve = $3, via = $4, at = $5`, p.ID, d.PersonID, approve, d.Via, d.At)
	return err
}

// Approve records one person's approval, and starts the plan once the gate is
// satisfied. It returns the approvals that are still lacking.
func (a *Agent) Approve(ctx context.Context, actor policy.Actor, proposal string) (lacking []string, err error) {
	err = a.asDecider(ctx, actor, proposal, "approve", true, func(e *edit, p *Proposal, _ policy.Gate) error {
		if err := e.mustBePending(p); err != nil {
			return err
		}
		gate, err := a.Policy.Recheck(ctx, e.Tx, a.gate(p))
		if err != nil {
			return err
		}
		if err := e.targetsFree(ctx, p); err != nil {
			return err
		}
		repeated := slices.ContainsFunc(p.Decisions, func(d Decision) bool { return d.PersonID == e.by.ID })
		if err := e.addDecision(ctx, p, actor, true, fmt.Sprintf("%s approved %s in %s.", e.by.Name, p.Name(), actor.Channel())); err != nil {
			return err
		}
		if lacking, err = e.lacking(ctx, p, gate); err != nil {
			return err
		} else if len(lacking) > 0 && repeated {
			return incident.Conflict("Your approval is already counted. It still needs %s.", strings.Join(lacking, " and "))
		} else if len(lacking) > 0 {
			return nil
		}
		if !p.Public {
			e.enter(incident.Acting)
		}
		e.Enqueue(store.Job{Kind: jobExecute, Subject: p.ID, Priority: 1})
		return e.move(ctx, p, Approved, "")
	})
	return lacking, err
}

// lacking counts the approvals of people who hold their roles now.
func (e *edit) lacking(ctx context.Context, p *Proposal, gate policy.Gate) ([]string, error) {
	var ids []int64
	for _, d := range p.Decisions {
		if d.Approve {
			ids = append(ids, d.PersonID)
		}
	}
	approvers, err := policy.Hold(ctx, e.Tx, ids)
	return gate.Lacking(approvers), err
}

// Reject ends a proposal, and has the next candidate offered. The reason may be empty.
func (a *Agent) Reject(ctx context.Context, actor policy.Actor, proposal, reason string) error {
	return a.asDecider(ctx, actor, proposal, "reject", false, func(e *edit, p *Proposal, _ policy.Gate) error {
		if err := e.mustBePending(p); err != nil {
			return err
		}
		if err := e.addDecision(ctx, p, actor, false, fmt.Sprintf("%s rejected %s in %s.", e.by.Name, p.Name(), actor.Channel())); err != nil {
			return err
		}
		if !p.Public {
			e.enter(incident.Investigating)
			e.enqueue(jobNext)
		}
		return e.move(ctx, p, Rejected, rejection(e.by.Name, reason))
	})
}

func rejection(name, reason string) string {
	if reason = strings.TrimSpace(reason); reason != "" {
		reason = " Reason: " + reason
	}
	return name + " rejected it, and nothing was changed." + reason
}

// ExplainRejection adds the reason to the actor's own rejection, which counted without one.
func (a *Agent) ExplainRejection(ctx context.Context, actor policy.Actor, proposal, reason string) error {
	return a.asDecider(ctx, actor, proposal, "give a reason", false, func(e *edit, p *Proposal, _ policy.Gate) error {
		if !slices.ContainsFunc(p.Decisions, func(d Decision) bool { return d.PersonID == e.by.ID && !d.Approve }) {
			return incident.Conflict("You did not reject that proposal.")
		}
		detail := clean(rejection(e.by.Name, reason), 600)
		e.record(incident.EventProposal, p.Name()+": "+detail, ProposalEvent{p.ID, p.State})
		_, err := e.ExecContext(ctx, `UPDATE proposals SET detail = $2 WHERE id = $1`, p.ID, detail)
		return err
	})
}

// targetsFree refuses while another change holds one of the plan's services, or
// while the service cools down. Trying a different fix in the same incident needs no wait.
func (e *edit) targetsFree(ctx context.Context, p *Proposal) error {
	if p.Public {
		return nil
	} else if aboutRecord(p) {
		return e.fixFree(ctx, p)
	}
	holders, err := readProposals(ctx, e, `id <> $3 AND id IN (SELECT proposal_id FROM targets WHERE env = $1 AND service = ANY($2))`,
		e.inc.Env, pq.StringArray(p.Plan.Services()), p.ID)
	for _, held := range holders {
		rest := held.StateAt.Add(e.agent.Policy.Cooldown).Sub(e.Now)
		switch {
		case held.State.Live():
			return incident.Conflict("%s is under way in %s. One change runs on a service at a time, so try again when it ends.", held.Name(), held.Incident)
		case rest > 0 && held.Wrote() && (held.Incident != p.Incident || held.Plan.String() == p.Plan.String()):
			return incident.Conflict("%s ran in %s just now. The service rests for %s more.", held.Name(), held.Incident, incident.Span(max(rest, time.Second)))
		}
	}
	return err
}

// takeTargets holds the plan's services until the proposal ends.
func (e *edit) takeTargets(ctx context.Context, p *Proposal) error {
	if p.Public || aboutRecord(p) {
		return e.targetsFree(ctx, p)
	}
	// Two incidents hold different row locks, so they meet here.
	if _, err := e.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('deputy targets'), hashtext($1))`, e.inc.Env); err != nil {
		return err
	}
	if err := e.targetsFree(ctx, p); err != nil {
		return err
	}
	_, err := e.ExecContext(ctx, `
		INSERT INTO targets SELECT $1, unnest($2::text[]), $3
		ON CONFLICT (env, service) DO UPDATE SET proposal_id = $3`, e.inc.Env, pq.StringArray(p.Plan.Services()), p.ID)
	return err
}
