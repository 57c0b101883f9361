package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/policy"
	"deputy/tools/action"
)

// Audiences are whom an update can be for. All but the first are public.
var Audiences = []string{"team", "status", "customer"}

// Update tells the team how an incident stands, or proposes a public message and
// returns that proposal. With no text, Deputy drafts it.
func (a *Agent) Update(ctx context.Context, actor policy.Actor, id incident.ID, audience, text string) (p *Proposal, err error) {
	if !slices.Contains(Audiences, audience) {
		return nil, incident.Invalid("An update is for team, status or customer, not %q.", audience)
	}
	if strings.TrimSpace(text) != "" {
		if text, err = checkText("update", text); err != nil {
			return nil, err
		}
	}
	if audience != "team" && redact.Masked(text) {
		return nil, incident.Invalid("Deputy masks secrets, email addresses and phone numbers, so the public would read a placeholder. Leave it out, or link to a page that has it.")
	}
	what := "send a " + audience + " update"
	message := action.Message{Audience: audience, Incident: id}
	inc, err := a.authorised(ctx, actor, id, what, func(e *edit) error {
		if e.inc.MergedInto != 0 {
			return e.mustBeOpen() // it is closed, but the outage is not over
		} else if audience != "team" {
			past, err := readProposals(ctx, e, `incident_id = $1 AND state = $2`, id, Published)
			for _, sent := range past {
				if sent.Plan.Steps[0].Name == audience {
					message.Ref = cmp.Or(sent.Actions[0].Ref, message.Ref)
				}
			}
			return err
		}
		look, err := lastLook(ctx, e, id)
		e.log(incident.EventUpdate, "%s", cmp.Or(strings.TrimSpace(text), e.teamDraft(look)))
		return err
	})
	if err != nil || audience == "team" {
		return nil, err
	} else if inc.Drill {
		return nil, incident.Conflict("A drill publishes nothing.")
	}
	if len(inc.Services) > 0 {
		message.Service = inc.Services[0]
	}
	message.Title = "Disruption of " + cmp.Or(message.Service, "service")
	message.Status, message.Text = publicDraft(inc)
	message.Text = cmp.Or(strings.TrimSpace(text), message.Text)
	plan, err := a.Publisher.Compose(message)
	if err != nil {
		return nil, err
	}
	return a.request(ctx, actor, inc, what, policy.Facts{Kind: inc.Kind, Severity: inc.Severity, Plan: plan}, 0)
}

// mustSuit refuses a fix for an incident that has ended, and a public message that would now be wrong about whether it has.
func (e *edit) mustSuit(plan incident.Plan) error {
	switch step := plan.Steps[0]; {
	case step.Kind != incident.Publish || step.Args["status"] != "resolved":
		return e.mustBeOpen()
	case e.inc.Open():
		return incident.Conflict("%s is open again.", e.inc.ID)
	}
	return nil
}

// retireMessage supersedes a pending public message that events have overtaken.
func (e *edit) retireMessage(ctx context.Context) error {
	live, err := e.liveProposal(ctx, true)
	if err != nil || live == nil || live.State != Pending {
		return err
	}
	if overtaken := e.mustSuit(live.Plan); overtaken != nil {
		return e.move(ctx, live, Superseded, overtaken.Error())
	}
	return nil
}

func (e *edit) teamDraft(look *fullLook) string {
	text := fmt.Sprintf("%s, since %s.", strings.TrimSuffix(e.inc.Title, "."), e.inc.StartedAt.In(e.agent.Zone).Format("15:04 MST"))
	if look != nil && look.Diagnosis.Service != "" {
		text += " Likely cause: " + strings.TrimSuffix(look.Diagnosis.Cause, ".") + "."
	}
	return strings.TrimSpace(fmt.Sprintf("%s Now: %s. %s", text, e.inc.State, e.inc.Reason))
}

// publicDraft says how things stand, and nothing of the cause or the evidence.
func publicDraft(inc incident.Incident) (status, text string) {
	switch inc.State {
	case incident.Awaiting, incident.Acting:
		return "identified", "We have found the likely cause of the disruption and are working on a fix."
	case incident.Verifying:
		return "monitoring", "We have applied a fix and are watching the results."
	case incident.Resolved:
		return "resolved", "The disruption is over. It lasted about " + incident.Span(inc.ResolvedAt.Sub(inc.StartedAt)) + ". We are sorry for the trouble."
	}
	return "investigating", "We are investigating a disruption, and will say more as soon as we know it."
}
