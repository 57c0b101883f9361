package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/policy"
)

// RequestPostmortem has a draft attached to the incident's thread.
func (a *Agent) RequestPostmortem(ctx context.Context, actor policy.Actor, id incident.ID) error {
	return a.respond(ctx, actor, id, "draft a postmortem", func(e *edit) error {
		e.log(incident.EventPostmortem, "%s asked for a postmortem draft.", e.by.Name)
		return nil
	})
}

// A Milestone is how long after the start of an incident something first happened.
type Milestone struct {
	Name  string
	After time.Duration
}

// Milestones are the times to diagnose, approve and end, as far as the incident has come.
func (v *View) Milestones() []Milestone {
	var reached []Milestone
	if i := slices.IndexFunc(v.Looks, func(l Look) bool { return !l.At.Before(v.StartedAt) && l.Diagnosis.Service != "" }); i >= 0 {
		reached = append(reached, Milestone{"diagnose", v.Looks[i].At.Sub(v.StartedAt)})
	}
	if i := slices.IndexFunc(v.Proposals, func(p *Proposal) bool { return !p.Public && len(p.Actions) > 0 && !p.CreatedAt.Before(v.StartedAt) }); i >= 0 {
		decisions := v.Proposals[i].Decisions
		reached = append(reached, Milestone{"approve", decisions[len(decisions)-1].At.Sub(v.StartedAt)})
	}
	if v.Outcome == incident.Recovered {
		reached = append(reached, Milestone{"recover", v.ResolvedAt.Sub(v.StartedAt)})
	} else if !v.Open() {
		reached = append(reached, Milestone{"resolve", v.ResolvedAt.Sub(v.StartedAt)})
	}
	return reached
}

// inert keeps text from becoming markup, a link or a mention wherever the Markdown is pasted.
var inert = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "<", "&lt;", "&", "&amp;",
	"|", `\|`, "~", `\~`, "#", `\#`, "@", "@\u200b", "://", ":\u200b//", "www.", "www\u200b.", "\r", "", "\n", " ")

type markdown struct{ strings.Builder }

// line writes one line. Only the format is markup.
func (m *markdown) line(format string, values ...any) {
	for i, value := range values {
		values[i] = inert.Replace(fmt.Sprint(value))
	}
	fmt.Fprintf(m, format+"\n", values...)
}

// Postmortem drafts a report in Markdown, in the team's time zone.
func (a *Agent) Postmortem(v *View) string {
	var m markdown
	m.line("# %s: %s\n\nA draft from Deputy's event log. Times are in %s.\n", v.ID, v.Title, a.Zone)
	m.line("| | |\n|---|---|\n| Environment | %s |\n| Services | %s |\n| Severity | %s |\n| Began | %s |",
		v.Env, strings.Join(distinct(v.Services, 30), ", "), v.Severity, v.StartedAt.In(a.Zone).Format("2006-01-02 15:04"))
	for _, reached := range v.Milestones() {
		m.line("| Time to %s | %s |", reached.Name, incident.Span(reached.After))
	}
	m.cause(v)
	m.line("\n## Decisions\n")
	if len(v.Proposals) == 0 {
		m.line("Nothing was proposed.")
	}
	for _, p := range v.Proposals {
		m.line("- %s: **%s**. %s", p.Name(), p.State, p.Detail)
		for _, d := range p.Decisions {
			m.line("  - %s %s at %s, in %s", d.Person, map[bool]string{true: "approved", false: "rejected"}[d.Approve], d.At.In(a.Zone).Format(time.TimeOnly), d.Via)
		}
	}
	m.line("\n## Outcome\n\nState: %s. %s", v.State, v.Reason)
	for _, e := range v.Events {
		if e.Kind == incident.EventFixedBy {
			m.line("\nWhat fixed it, according to %s: %s", e.Actor, e.Text)
		}
	}
	m.line("\n## Timeline\n\n| Time | What happened |\n|---|---|")
	for _, e := range v.Events {
		m.line("| %s | %s |", e.At.In(a.Zone).Format("Jan 2 15:04:05"), e.Sentence())
	}
	m.line("\n## Follow-ups\n")
	for _, task := range followUps(v) {
		m.line("- [ ] %s", task)
	}
	return m.String()
}

func (m *markdown) cause(v *View) {
	m.line("\n## Cause\n")
	look := v.LastLook()
	if look == nil {
		m.line("No diagnosis was made.")
		return
	}
	d := look.Diagnosis
	m.line("Diagnosis, with %s confidence: %s\n", d.Confidence, d.Cause)
	if look.Feedback != "" {
		m.line("A person marked it **%s**.\n", look.Feedback)
	}
	for _, claim := range d.Claims {
		m.line("- Claim: %s", claim.Text)
		for _, id := range claim.Evidence {
			if e, ok := v.Cited(id); ok {
				m.line("  - %s, from %s: %s", id, e.Tool, incident.Shorten(e.Text, 300))
			}
		}
	}
}

func followUps(v *View) []string {
	var tasks []string
	if look := v.LastLook(); look != nil {
		if d := look.Diagnosis; d.Service == "" || look.Feedback == "wrong" {
			tasks = append(tasks, "Find the cause.")
		} else if d.Change != nil {
			tasks = append(tasks, "Find why this change got through, and make it safe to repeat: "+d.Change.Describe())
		}
		for _, gap := range look.Diagnosis.Gaps {
			if !gap.Cut {
				tasks = append(tasks, fmt.Sprintf("Mend what Deputy could not see: %s (%s).", gap.Source, gap.Reason))
			}
		}
	}
	for _, p := range v.Proposals {
		switch {
		case p.State == Expired:
			tasks = append(tasks, "Find why nobody decided on "+p.Name()+".")
		case p.State == Unknown:
			tasks = append(tasks, "Check whether "+p.Name()+" took effect.")
		case p.State == Recovered && p.Plan.Steps[0].Kind == incident.Restart:
			tasks = append(tasks, "A restart clears symptoms. Find what made it necessary.")
		case !p.Public && p.Wrote() && len(p.Plan.Criteria) == 0:
			tasks = append(tasks, "Give "+p.Plan.Steps[0].Service+" a healthy condition, so that fixes can be verified.")
		}
	}
	return distinct(append(tasks, "Add the impact on customers."), 20)
}
