package review

import (
	"regexp"
	"slices"
	"strings"

	"deputy/internal/incident"
)

var destructive = regexp.MustCompile(`(?i)(^|[^a-z])(purge|delete|drop|truncate|wipe|destroy)([^a-z]|$)`)

// reliability asks whether the action is narrow and reversible, and whether it fits the cause.
func reliability(in Input, found *objections) {
	if in.Option == nil {
		return
	}
	o, d := *in.Option, in.Diagnosis
	switch o.Tried {
	case incident.RuledOutHere:
		found.add(incident.Blocked, "This fix was already rejected, or did not help, in this incident.")
	case incident.FailedBefore:
		found.add(incident.Noted, "This fix did not hold in a similar incident.")
	}
	if d.Service != "" && o.Service != d.Service && (d.Change == nil || d.Change.Service != o.Service) {
		found.add(in.ifModel(incident.Blocked), "The action changes %s, but the diagnosis blames %s.", o.Service, d.Service)
	} else if why := in.misfit(); why != "" {
		found.add(in.ifModel(incident.Lowered), "%s", why)
	}
	if services := o.Plan.Services(); len(services) >= wide {
		found.add(incident.Noted, "The plan changes %d services at once: %s.", len(services), strings.Join(services, ", "))
	}
	for _, step := range o.Plan.Steps {
		if step.Kind == incident.Scale && step.Args["replicas"] == "0" {
			found.add(in.ifModel(incident.Blocked), "Scaling %s to zero takes it down.", step.Service)
		}
		if step.Kind == incident.Custom && len(o.Plan.Undo) == 0 && destructive.MatchString(step.Name) {
			effect := incident.Noted
			if d.Confidence == incident.LowConfidence {
				effect = incident.Blocked
			}
			found.add(effect, "%s cannot be undone, and confidence in the cause is %s.", step.Name, d.Confidence)
		}
	}
}

func undoes(o incident.Option) bool {
	return o.ChangeID != "" || o.Kind == incident.Rollback || o.Kind == incident.Revert
}

// misfit says why the action does not address the cause, if it does not.
func (in Input) misfit() string {
	o, change := in.Option, in.Diagnosis.Change
	if o == nil || o.Kind == incident.Custom || change != nil && o.ChangeID != "" && o.ChangeID == change.ID {
		return ""
	}
	var stated *incident.Finding
	for _, r := range in.accused().Reasons {
		if r.Finding != nil && slices.Contains(r.Finding.Mends, o.Kind) {
			return ""
		} else if r.Finding != nil && r.Finding.Weight >= 0.5 && stated == nil {
			stated = r.Finding
		}
	}
	switch {
	case change == nil && stated != nil:
		return "A " + string(o.Kind) + " does not mend this fault: " + stated.Fault + "."
	case change == nil && undoes(*o):
		return "No recorded change precedes the trouble, so there may be nothing to take back."
	case change == nil:
		return ""
	case o.ChangeID != "":
		return "The action takes back another change than the one that is blamed."
	case o.Kind == incident.Restart, o.Kind == incident.Scale && change.Kind != incident.Scaling,
		o.Kind == incident.Rollback && change.Kind == incident.Flag, o.Kind == incident.Revert && change.Kind == incident.Deploy:
		return "A " + string(o.Kind) + " leaves the blamed change in place."
	}
	return ""
}
