package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"deputy/internal/incident"
	"deputy/policy"
	"deputy/tools"
)

// verify takes one reading of a proposal's criteria. Recovery is every one of
// them holding, on fresh samples, for the whole of the hold.
func (a *Agent) verify(ctx context.Context, id string) (again time.Time, err error) {
	p, err := readProposal(ctx, a.DB.DB, id)
	if err != nil || p.State != Verifying {
		return time.Time{}, err
	}
	reading := a.read(ctx, p)
	if ctx.Err() != nil {
		return time.Time{}, ctx.Err()
	}
	err = a.editProposal(ctx, id, func(e *edit, p *Proposal) error {
		if p.State != Verifying {
			return nil
		}
		// A stretch that nobody watched does not count.
		if reading.State != p.Health || e.Now.Sub(p.ReadAt) > time.Minute+2*tools.Timeout {
			p.Health, p.HealthSince, e.dirty = reading.State, e.Now, true
		}
		p.Detail = clean(reading.Detail, 400)
		if _, err := e.ExecContext(ctx, `UPDATE proposals SET health = $2, health_since = $3, read_at = $4, detail = $5 WHERE id = $1`,
			id, p.Health, p.HealthSince, e.Now, p.Detail); err != nil {
			return err
		}
		again = e.Now.Add(a.Verify.Every())
		return e.judge(ctx, p)
	})
	return again, err
}

func (e *edit) judge(ctx context.Context, p *Proposal) error {
	limits := e.agent.Verify
	switch {
	case p.Health == tools.Healthy && limits.HoldFor(p.Plan) == 0:
		if err := e.move(ctx, p, Recovered, "Read again: "+p.Detail); err != nil {
			return err
		}
		return e.resolve(ctx, incident.Recovered, fmt.Sprintf("After %s, approved by %s, the record shows the fix.", p.Name(), p.Approvers()))
	case p.Health == tools.Healthy && e.Now.Sub(p.HealthSince) >= limits.Hold:
		if err := e.move(ctx, p, Recovered, fmt.Sprintf("Held for %s: %s", incident.Span(limits.Hold), p.Detail)); err != nil {
			return err
		}
		return e.resolve(ctx, incident.Recovered, fmt.Sprintf("After %s, approved by %s, the service recovered.", p.Name(), p.Approvers()))
	case p.Health == tools.Healthy || e.Now.Sub(p.StateAt) < limits.Timeout:
		return nil
	case p.Health == tools.Unknown:
		return e.stop(ctx, p, Unverified, fmt.Sprintf("%s ran, but Deputy cannot verify recovery (%s).", p.Name(), p.Detail))
	case len(p.Plan.Undo) == 0:
		return e.stop(ctx, p, Unhelpful, fmt.Sprintf("%s did not help within %s (%s).", p.Name(), incident.Span(limits.Timeout), p.Detail))
	}
	e.enter(incident.Acting)
	e.enqueueFor(p, jobExecute, time.Time{})
	return e.move(ctx, p, Undoing, p.Detail)
}

// read takes the worst of the criteria: sick, then unknown, then healthy.
func (a *Agent) read(ctx context.Context, p *Proposal) tools.Health {
	env, readings := a.EnvironmentOf(p.Env), make([]tools.Health, len(p.Plan.Criteria))
	var wg sync.WaitGroup
	for i, c := range p.Plan.Criteria {
		wg.Go(func() {
			if c.Kind == incident.ByRecord {
				readings[i] = a.readRecord(ctx, env, p.Incident, c)
				return
			}
			readings[i].Detail = "no source can read " + spellCriterion(c)
			for _, verifier := range sourcesOf[tools.Verifier](env) {
				if !verifier.Verifies(c.Kind) {
					continue
				}
				health, err := tools.Retry(ctx, func(ctx context.Context) (tools.Health, error) {
					return verifier.Verify(ctx, c, p.Actions[0].StartedAt, a.DB.Now())
				})
				if errors.Is(err, tools.ErrOtherTarget) {
					continue
				} else if err != nil {
					health = tools.Health{State: tools.Unknown, Detail: err.Error()}
				}
				readings[i] = health
				return
			}
		})
	}
	wg.Wait()
	for _, state := range []tools.HealthState{tools.Sick, tools.Unknown, tools.Healthy} {
		var details []string
		for _, r := range readings {
			if r.State == state {
				details = append(details, strings.TrimSuffix(r.Detail, "."))
			}
		}
		if len(details) > 0 {
			return tools.Health{State: state, Detail: strings.Join(slices.Compact(details), "; ")}
		}
	}
	return tools.Health{}
}

// Confirm takes a person's word that the service recovered, where Deputy could not verify it.
func (a *Agent) Confirm(ctx context.Context, actor policy.Actor, proposal string) error {
	id, err := incidentOf(ctx, a.DB.DB, proposal)
	if err != nil {
		return err
	}
	return a.respond(ctx, actor, id, "confirm recovery", withProposal(ctx, proposal, func(e *edit, p *Proposal) error {
		if err := e.mustBeOpen(); err != nil {
			return err
		}
		if p.State != Unverified || p.StateAt.Before(e.inc.StartedAt) || e.inc.State == incident.Acting || e.inc.State == incident.Verifying {
			return incident.Conflict("That action does not await anyone's word.")
		}
		if err := e.move(ctx, p, Recovered, "On the word of "+e.by.Name+"."); err != nil {
			return err
		}
		return e.resolve(ctx, incident.Recovered, fmt.Sprintf("After %s, %s confirmed that the service recovered.", p.Name(), e.by.Name))
	}))
}
