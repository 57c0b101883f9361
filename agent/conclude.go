package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"deputy/agent/diagnose"
	"deputy/agent/review"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// A conclusion is a reviewed diagnosis, with the proposal that follows from it or the reason that none does.
type conclusion struct {
	incident.Diagnosis
	terms *Terms
	why   string
	first bool // of its incident, before any person spoke
}

// byRules concludes with no model. An action whose dry run fails gives way to the next.
func (a *Agent) byRules(ctx context.Context, env *Environment, facts *Facts) (conclusion, error) {
	if err := a.markTried(ctx, facts); err != nil {
		return conclusion{}, err
	}
	for {
		d, err := diagnose.Rules(ctx, facts.Case, ledger{a, facts.Case.Incident.ID})
		if err != nil {
			return conclusion{}, err
		}
		found, refused, err := a.conclude(ctx, env, facts, d)
		if err != nil || !refused {
			return found, err
		}
	}
}

// markTried rules out what was rejected or has run in this episode of the
// incident, and demotes what ran in an earlier one and so did not last.
func (a *Agent) markTried(ctx context.Context, facts *Facts) error {
	inc := facts.Case.Incident
	past, err := readProposals(ctx, a.DB.DB, `incident_id = $1`, inc.ID)
	for _, p := range past {
		for i, option := range facts.Case.Options {
			wrote := slices.ContainsFunc(p.Actions, func(done Action) bool { return done.State != ActionMoved })
			if option.Plan.String() != p.Plan.String() || p.State != Rejected && !wrote {
				continue
			}
			if facts.Case.Options[i].Tried = incident.RuledOutHere; p.State == Recovered {
				facts.Case.Options[i].Tried = incident.FailedBefore
			}
		}
	}
	return err
}

// conclude reviews a diagnosis and draws up its proposal. If policy or the dry
// run refuses the action, it is ruled out in facts, and refused is true.
func (a *Agent) conclude(ctx context.Context, env *Environment, facts *Facts, d incident.Diagnosis) (found conclusion, refused bool, err error) {
	c := facts.Case
	evidence, err := ledger{a, c.Incident.ID}.Evidence(ctx)
	if err != nil {
		return found, false, err
	}
	var option *incident.Option
	if i := slices.IndexFunc(c.Options, func(o incident.Option) bool { return o.ID == d.Option && o.Tried != incident.RuledOutHere }); i >= 0 {
		option = &c.Options[i]
	}
	d = a.Review(review.Input{Incident: c.Incident, Alerts: c.Alerts, Diagnosis: d, Ranking: c.Ranking, Edges: c.Edges, Evidence: evidence, Option: option})
	if option != nil && d.Option != "" {
		terms, err := a.draw(ctx, env, policy.Facts{Kind: c.Incident.Kind, Severity: c.Incident.Severity, Plan: option.Plan,
			Confidence: d.Confidence, Objections: countWeighty(d.Objections)}, c.Edges)
		if incident.CodeOf(err) == 0 {
			terms.About = option.About
			return conclusion{Diagnosis: d, terms: &terms}, false, err
		}
		if facts.Withheld == nil {
			facts.Withheld = map[string][]string{}
		}
		option.Tried, refused = incident.RuledOutHere, true
		facts.Withheld[option.Service] = append(facts.Withheld[option.Service], err.Error())
	}
	d.Option = ""
	return conclusion{Diagnosis: d, why: whyNoAction(env, *facts, d)}, refused, nil
}

func countWeighty(objections []incident.Objection) (n int) {
	for _, o := range objections {
		if o.Effect != incident.Noted {
			n++
		}
	}
	return n
}

func whyNoAction(env *Environment, facts Facts, d incident.Diagnosis) string {
	own := slices.DeleteFunc(slices.Clone(facts.Case.Options), func(o incident.Option) bool { return o.Service != d.Service })
	switch {
	case !env.known:
		return fmt.Sprintf("The environment %q is not in Deputy's configuration, so Deputy reads nothing and offers no action. "+
			"Add it under environments, or to the aliases of one.", env.Name)
	case d.Settled:
		return "Nothing looks wrong, so no action is proposed."
	case d.Service == "":
		return "The cause is unknown, so no action is proposed."
	case slices.ContainsFunc(d.Objections, func(o incident.Objection) bool { return o.Effect == incident.Blocked }):
		return "The review blocked the only action that might fit."
	case len(facts.Withheld[d.Service]) > 0:
		return clean(strings.Join(distinct(facts.Withheld[d.Service], 3), " "), 900)
	case slices.ContainsFunc(own, func(o incident.Option) bool { return o.Tried == incident.RuledOutHere }):
		return "No other allowed action fits this cause."
	case len(facts.Case.Verdicts) > 0 && facts.Case.Verdicts[0].Option == "":
		return "The runbook " + facts.Case.Verdicts[0].Runbook + " leaves this to a person."
	case len(own) == 0:
		return "Deputy has no action that it may propose for " + d.Service + "."
	}
	return "None of the allowed actions fits this cause."
}

// follow brings the incident's proposal into line with a conclusion. Buttons
// retire only if the action changes, and what a person asked for stays.
func (e *edit) follow(ctx context.Context, found conclusion) error {
	live, err := e.liveProposal(ctx, false)
	if err != nil || !e.inc.Open() {
		return err
	}
	if live != nil {
		if live.State != Pending || live.RequestedBy != 0 || found.terms != nil && live.covers(*found.terms) {
			return nil
		}
		if err := e.move(ctx, live, Superseded, "The diagnosis was revised."); err != nil {
			return err
		}
	}
	if handled, err := e.followTicket(ctx, found); handled || err != nil {
		return err
	}
	switch {
	case found.terms == nil:
		e.escalate(found.why, e.inc.Kind == incident.KindAlert && !found.Settled && e.env.known)
	case e.agent.Policy.ReadOnlyIn(e.inc.Env):
		e.escalate("Deputy is read-only. It would propose: "+found.terms.Plan.String()+".", e.inc.Kind == incident.KindAlert)
	default:
		_, err = e.propose(ctx, *found.terms, 0)
	}
	return err
}

// offerNext proposes the next candidate after a rejection, from the facts already gathered.
func (a *Agent) offerNext(ctx context.Context, id incident.ID) error {
	look, err := lastLook(ctx, a.DB.DB, id)
	if err != nil || look == nil {
		return err // with no look yet, the investigation is still to come
	}
	found, err := a.byRules(ctx, a.EnvironmentOf(look.Facts.Case.Incident.Env), &look.Facts)
	if err != nil {
		return err
	}
	return a.edit(ctx, id, func(e *edit) error {
		if e.inc.State != incident.Investigating {
			return nil
		}
		if found.terms != nil && found.Service != look.Diagnosis.Service {
			found.terms.About = cmp.Or(found.terms.About, found.Cause)
		} else if found.terms == nil {
			found.why = "The proposal was rejected. " + found.why
			e.escalate(found.why, false) // whoever rejected it is already here
			return nil
		}
		return e.follow(ctx, found)
	})
}

func (e *edit) setDiagnosis(ctx context.Context, look int, d incident.Diagnosis) (current bool, err error) {
	result, err := e.ExecContext(ctx, `UPDATE looks SET diagnosis = $3, revising = false WHERE incident_id = $1 AND number = $2 AND revising`,
		e.inc.ID, look, store.JSON[incident.Diagnosis]{V: d})
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	e.dirty = e.dirty || n > 0
	return n > 0, err
}
