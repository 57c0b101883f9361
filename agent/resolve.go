package agent

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"deputy/internal/audit"
	"deputy/internal/incident"
	"deputy/policy"
)

// An Escalation is the data of an escalated event.
type Escalation struct {
	// Call says that the owners should be mentioned, since nobody may be watching.
	Call bool `json:"call"`
}

// escalate hands the incident to people.
func (e *edit) escalate(why string, call bool) {
	why = clean(why, 1000)
	if !e.inc.Open() || e.inc.State == incident.NeedsPerson && e.inc.Reason == why {
		return
	}
	e.inc.State, e.inc.Reason = incident.NeedsPerson, why
	e.record(incident.EventEscalated, why, Escalation{call && !e.inc.Drill})
	if call {
		e.page(why)
	}
}

// A Resolution is the data of a resolved event.
type Resolution struct {
	Outcome incident.Outcome `json:"outcome"`
	Lasted  time.Duration    `json:"lasted_ns"`
	// AuditHead is the audit chain's at that moment. Chat keeps a copy that the database's owner cannot change.
	AuditHead string `json:"audit_head,omitempty"`
}

// resolve ends the incident and retires its buttons. A write that is already
// running is left to its worker, which starts no other.
func (e *edit) resolve(ctx context.Context, outcome incident.Outcome, how string) error {
	live, err := e.liveProposal(ctx, false)
	if err != nil {
		return err
	}
	if live != nil {
		if to, ok := map[ProposalState]ProposalState{Pending: Superseded, Approved: Withdrawn, Verifying: Unverified}[live.State]; ok {
			if err := e.move(ctx, live, to, "The incident was resolved first."); err != nil {
				return err
			}
		}
	}
	head, err := audit.Latest(ctx, e)
	if err != nil {
		return err
	}
	e.inc.State, e.inc.Outcome, e.inc.Reason, e.inc.ResolvedAt = incident.Resolved, outcome, clean(how, 1000), e.Now
	e.record(incident.EventResolved, how, Resolution{outcome, e.Now.Sub(e.inc.StartedAt), head.String()})
	e.notifyPager()
	if err = e.retireMessage(ctx); err == nil && e.inc.Kind == incident.KindTicket {
		_, err = e.ExecContext(ctx, `DELETE FROM clear_values WHERE incident_id = $1`, e.inc.ID)
	}
	return err
}

func (e *edit) firing(ctx context.Context) (n int, err error) {
	err = e.GetContext(ctx, &n, `SELECT count(*) FROM alerts WHERE incident_id = $1 AND firing`, e.inc.ID)
	return n, err
}

// resolveIfClear ends an incident whose alerts have all cleared, unless an action is under way.
func (e *edit) resolveIfClear(ctx context.Context) error {
	if !e.inc.Open() || e.inc.Kind != incident.KindAlert || e.inc.State == incident.Acting || e.inc.State == incident.Verifying {
		return nil
	}
	if n, err := e.firing(ctx); err != nil || n > 0 {
		return err
	}
	past, err := readProposals(ctx, e, `incident_id = $1 AND NOT public AND state_at >= $2`, e.inc.ID, e.inc.StartedAt)
	if err != nil {
		return err
	}
	how := "The alerts cleared by themselves; nothing was changed."
	for _, p := range past {
		if p.Wrote() {
			how = fmt.Sprintf("The alerts cleared after %s (%s). Deputy did not verify that it was the fix.", p.Name(), p.State)
		}
	}
	return e.resolve(ctx, incident.Cleared, how)
}

// Resolve closes an incident on a person's word, with what fixed it if they say.
// It returns how many of its alerts still fire.
func (a *Agent) Resolve(ctx context.Context, actor policy.Actor, id incident.ID, fixedBy string) (firing int, err error) {
	err = a.respond(ctx, actor, id, "resolve", func(e *edit) error {
		if err := e.mustBeOpen(); err != nil {
			return err
		}
		if firing, err = e.firing(ctx); err != nil {
			return err
		}
		how := e.by.Name + " resolved it."
		if firing > 0 {
			how += fmt.Sprintf(" Alerts still firing: %d. Their repeats will not reopen it.", firing)
		}
		if fixedBy = strings.TrimSpace(fixedBy); fixedBy != "" {
			e.log(incident.EventFixedBy, "%s", clean(fixedBy, maxText))
		}
		return e.resolve(ctx, incident.Closed, how)
	})
	return firing, err
}

// watch notices alerts that stopped repeating without ever resolving, and asks once.
func (a *Agent) watch(ctx context.Context, id incident.ID) (again time.Time, err error) {
	err = a.edit(ctx, id, func(e *edit) error {
		var heard sql.NullTime
		if err := e.GetContext(ctx, &heard, `SELECT max(seen_at) FROM alerts WHERE incident_id = $1 AND firing AND key NOT LIKE 'pagerduty/%'`, id); err != nil {
			return err
		}
		if !e.inc.Open() || !heard.Valid {
			return nil
		}
		if due := heard.Time.Add(a.Intake.Silence); e.Now.Before(due) {
			again = due
			return nil
		}
		e.log(incident.EventNotice, "The alerts have been silent for %s, and none said that it resolved. "+
			"They may be silenced, or their sender may be down. Is this over? If so, resolve %s.", incident.Span(e.Now.Sub(heard.Time)), id)
		return nil
	})
	return again, err
}
