package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/internal/telemetry"
	"deputy/tools"
	"deputy/tools/action"
)

// A claim is a step whose row says "running".
type claim struct {
	Action
	step incident.Step
	env  *Environment
	// orphan means that an earlier worker made the claim, so the write may already have gone out.
	orphan bool
}

// execute runs an approved proposal's steps, or its undo, each at most once.
func (a *Agent) execute(ctx context.Context, id string) (time.Time, error) {
	for {
		var next *claim
		err := a.editProposal(ctx, id, func(e *edit, p *Proposal) (err error) {
			next, err = e.advance(ctx, p)
			return err
		})
		if err != nil || next == nil {
			return time.Time{}, err
		}
		done := perform(ctx, next)
		// A lost result would turn a known outcome into an unknown one, so it is worth some tries.
		if _, err := tools.Retry(context.WithoutCancel(ctx), func(ctx context.Context) (bool, error) {
			return true, a.editProposal(ctx, id, func(e *edit, p *Proposal) error { return e.finishAction(ctx, p, done) })
		}); err != nil {
			return time.Time{}, err
		}
	}
}

// advance claims the proposal's next step, or ends this stage and returns nil.
func (e *edit) advance(ctx context.Context, p *Proposal) (*claim, error) {
	if p.State != Approved && p.State != Running && p.State != Undoing {
		return nil, nil
	}
	next, steps := Action{Undo: p.State == Undoing, State: ActionRunning, Operation: strings.ToLower(rand.Text()), StartedAt: e.Now}, p.Plan.Steps
	if next.Undo {
		steps = p.Plan.Undo
	}
	if n := len(p.Actions); n > 0 && p.Actions[n-1].Undo == next.Undo {
		last := p.Actions[n-1]
		if last.State == ActionRunning {
			return &claim{last, p.Step(last), e.env, true}, nil
		} else if last.State != ActionDone {
			return nil, e.stopAt(ctx, p, last)
		}
		next.Position = last.Position + 1
	}
	if next.Position == len(steps) {
		return nil, e.afterSteps(ctx, p)
	}
	step := p.Step(next)
	if err := e.mayRun(ctx, p, step); errors.Is(err, action.ErrMoved) {
		next.State, next.Detail = ActionMoved, err.Error()
		return nil, e.stopAt(ctx, p, next)
	} else if incident.CodeOf(err) != 0 {
		return nil, e.stop(ctx, p, Withdrawn, fmt.Sprintf("%s did not start. %v", step, err))
	} else if err != nil {
		return nil, err
	}
	if p.State == Approved {
		if err := e.move(ctx, p, Running, ""); err != nil {
			return nil, err
		}
	}
	e.record(incident.EventAction, fmt.Sprintf("Started %s (operation %s).", incident.Shorten(step.String(), 300), next.Operation), next)
	_, err := e.ExecContext(ctx, `INSERT INTO actions (proposal_id, undo, position, operation, state, started_at) VALUES ($1, $2, $3, $4, $5, $6)`,
		p.ID, next.Undo, next.Position, next.Operation, next.State, e.Now)
	return &claim{next, step, e.env, false}, err
}

// mayRun checks everything again, in the transaction that claims the step.
func (e *edit) mayRun(ctx context.Context, p *Proposal, step incident.Step) error {
	if err := e.mustSuit(p.Plan); err != nil {
		return err
	}
	gate, err := e.agent.Policy.Recheck(ctx, e.Tx, e.agent.gate(p))
	if err != nil {
		return err
	}
	if lacking, err := e.lacking(ctx, p, gate); err != nil {
		return err
	} else if len(lacking) > 0 {
		return incident.Forbidden("The approval no longer holds: it now lacks %s.", strings.Join(lacking, " and "))
	}
	limit := e.agent.Policy.ApprovalAge
	if p.State == Undoing { // it was approved for the end of verification, not for whenever Deputy is next running
		limit += e.agent.Verify.Timeout + e.agent.Verify.Hold
	}
	if age := e.Now.Sub(p.Decisions[len(p.Decisions)-1].At); age > limit {
		return incident.Conflict("The approval is %s old.", incident.Span(age))
	}
	if err := e.keyUntouched(ctx, p, step); err != nil || p.State != Approved {
		return err
	}
	return e.takeTargets(ctx, p)
}

// keyUntouched keeps a revert, or its undo, from overwriting a value that someone has set since.
func (e *edit) keyUntouched(ctx context.Context, p *Proposal, step incident.Step) error {
	key := step.Args["key"]
	for _, revert := range p.Plan.Steps {
		change, own := revert.Expect[action.RecordedChange], ""
		if change == "" || revert.Service != step.Service || revert.Args["key"] != key {
			continue
		} else if step.Undoing {
			own = revert.Args["value"] // the target may report the revert itself as a change
		}
		if again, err := changedAgain(ctx, e, e.inc.Env, step.Service, change, own); err != nil {
			return err
		} else if again {
			return fmt.Errorf("%w: %s was set again", action.ErrMoved, key)
		}
	}
	return nil
}

// perform sends a claimed write, or only inspects its target if it may have been sent before.
func perform(ctx context.Context, c *claim) Action {
	done := c.Action
	driver, err := c.env.actions.Driver(c.step)
	if c.orphan {
		err = errors.New("a Deputy replica stopped while this was running")
	} else if err == nil {
		var result action.Result
		runCtx, cancel := context.WithTimeout(ctx, 10*time.Minute)
		runCtx, span := telemetry.Start(runCtx, "action", string(c.step.Kind))
		result, err = driver.Run(runCtx, c.step, c.Operation)
		span.End(err)
		cancel()
		done.Detail, done.Ref = result.Detail, result.Ref
	}
	switch {
	case err == nil:
		done.State = ActionDone
	case errors.Is(err, action.ErrMoved):
		done.State, done.Detail = ActionMoved, err.Error()
	case errors.Is(err, action.ErrNotApplied):
		done.State, done.Detail = ActionFailed, err.Error()
	default:
		done.State, done.Detail = ActionUnknown, err.Error()
		if driver == nil {
			break
		}
		if applied, _ := tools.Retry(ctx, func(ctx context.Context) (bool, error) { return driver.Applied(ctx, c.step, c.Operation) }); applied {
			done.State, done.Detail = ActionDone, "the target shows the change"
		}
	}
	done.Detail, done.Ref = clean(done.Detail, 400), clean(done.Ref, 200)
	return done
}

func (e *edit) finishAction(ctx context.Context, p *Proposal, done Action) error {
	e.record(incident.EventAction, strings.TrimSpace(fmt.Sprintf("%s: %s. %s", incident.Shorten(p.Step(done).String(), 300), done.State, done.Detail)), done)
	_, err := e.ExecContext(ctx, `UPDATE actions SET state = $2, detail = $3, ref = $4 WHERE operation = $1 AND state = 'running'`,
		done.Operation, done.State, done.Detail, done.Ref)
	return err
}

// stopAt ends a plan at its first failure.
func (e *edit) stopAt(ctx context.Context, p *Proposal, last Action) error {
	step := incident.Shorten(p.Step(last).String(), 200)
	switch {
	case last.State == ActionUnknown:
		return e.stop(ctx, p, Unknown, fmt.Sprintf("Outcome unknown: %s may or may not have run (%s). Deputy will not send it again. Check the target for operation %s.",
			step, last.Detail, last.Operation))
	case last.State == ActionMoved && !p.Wrote() && !p.Public:
		e.enter(incident.Investigating)
		e.enqueue(jobInvestigate)
		return e.move(ctx, p, Withdrawn, fmt.Sprintf("Nothing was changed, because %s. Deputy is looking again.", last.Detail))
	case last.State == ActionMoved:
		return e.stop(ctx, p, Withdrawn, fmt.Sprintf("%s did not start, because %s.", step, last.Detail))
	}
	return e.stop(ctx, p, Failed, fmt.Sprintf("%s failed (%s).", step, last.Detail))
}

// stop ends a proposal short of recovery, and calls for a person.
func (e *edit) stop(ctx context.Context, p *Proposal, to ProposalState, why string) error {
	if !p.Wrote() {
		why += " Nothing was changed."
	} else if p.State == Undoing && to != Undone {
		why = "The fix did not help, and its undo stopped. " + why
	}
	if p.Public {
		e.log(incident.EventNotice, "%s", why)
	} else {
		e.escalate(why, true)
	}
	return e.move(ctx, p, to, why)
}

func (e *edit) afterSteps(ctx context.Context, p *Proposal) error {
	switch {
	case p.Public:
		return e.move(ctx, p, Published, "")
	case p.State == Undoing:
		return e.stop(ctx, p, Undone, fmt.Sprintf("%s did not help (%s), so its approved undo ran.", p.Name(), p.Detail))
	case !e.inc.Open():
		return e.move(ctx, p, Unverified, "The incident was resolved first.")
	case len(p.Plan.Criteria) == 0:
		e.escalate(p.Name()+" ran, but Deputy cannot verify recovery. Check, and say whether it recovered.", false)
		if err := e.move(ctx, p, Unverified, "Deputy cannot verify this."); err != nil {
			return err
		}
		return e.resolveIfClear(ctx)
	}
	e.enter(incident.Verifying)
	e.enqueueFor(p, jobVerify, time.Time{})
	return e.move(ctx, p, Verifying, "")
}
