package console

import (
	"slices"

	"deputy/agent"
	"deputy/internal/incident"
	"deputy/internal/scorecard"
)

// periods are the spans that the dashboard offers, in days.
var periods = []int64{1, 7, 30, 90}

type overview struct {
	agent.Stats
	Days         int64
	Now, Earlier []incident.Incident
}

func (c *console) dashboard(v *visit) (err error) {
	var o overview
	if o.Days, err = v.number("days"); err != nil {
		return err
	} else if o.Days == 0 {
		o.Days = 30
	} else if !slices.Contains(periods, o.Days) {
		return incident.Invalid("days must be one of %v.", periods)
	}
	if o.Stats, err = c.agent.Stats(v.Context(), v.actor, int(o.Days)); err != nil {
		return err
	}
	if o.Now, err = c.agent.Incidents(v.Context(), v.actor, agent.Filter{Open: true, Limit: 20}); err != nil {
		return err
	}
	if o.Earlier, err = c.agent.Incidents(v.Context(), v.actor, agent.Filter{State: incident.Resolved, Limit: 5}); err != nil {
		return err
	}
	return v.show(dashboardPage(v, o))
}

func (c *console) status(v *visit) error {
	connections, err := c.bot.Connections(v.Context(), v.actor, false)
	if err != nil {
		return err
	}
	return v.show(statusPage(v, connections, c.Version))
}

func (c *console) evaluation(v *visit) error {
	report, err := scorecard.Load(c.DataDir)
	if err != nil {
		return incident.Unavailable("The last evaluation cannot be read: %v.", err)
	}
	return v.show(evaluationPage(v, report))
}

func (c *console) audit(v *visit) (err error) {
	f := agent.EventFilter{Kind: incident.EventKind(v.field("kind")), Actor: v.field("actor"), Limit: pageSize}
	if f.Incident, err = v.incidentID("incident"); err != nil {
		return err
	}
	if f.Before, err = v.number("before"); err != nil {
		return err
	}
	head, err := c.agent.AuditHead(v.Context(), v.actor)
	if err != nil {
		return err
	}
	events, err := c.agent.Events(v.Context(), v.actor, f)
	if err != nil {
		return err
	}
	return v.show(auditPage(v, head.String(), events))
}

func (c *console) verifyAudit(v *visit) error {
	report, err := c.agent.VerifyAudit(v.Context(), v.actor, v.field("head"))
	if err != nil {
		return err
	}
	return v.show(verifiedPage(v, report))
}
