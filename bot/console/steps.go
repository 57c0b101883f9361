package console

import (
	"slices"

	"deputy/agent"
	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// How far a step has come.
const (
	stepDone    = "done"
	stepNow     = "now"
	stepStopped = "stopped"
	stepAhead   = "ahead"
)

// A step is one stage of the workflow, as it stands for an incident.
type step struct{ Name, State, Note string }

func steps(v *visit, view *agent.View) []step {
	all := slices.Concat([]step{{"Opened", stepDone, v.clock(view.OpenedAt)}}, lookSteps(view), fixSteps(view))
	for i, s := range all {
		if s.State == "" {
			all[i].State = stepAhead
		}
	}
	return all
}

func lookSteps(view *agent.View) []step {
	evidence, diagnosis, review := step{Name: "Evidence"}, step{Name: "Diagnosis"}, step{Name: "Review"}
	if look := view.LastLook(); look != nil {
		d := look.Diagnosis
		evidence.State, evidence.Note = stepDone, phrase.Count(len(view.Evidence), "piece")
		diagnosis.State, diagnosis.Note = stepDone, d.Service
		review.State, review.Note = stepDone, "no objection"
		if len(d.Objections) > 0 {
			review.Note = phrase.Count(len(d.Objections), "objection")
		}
		switch {
		case look.Revising && view.Open():
			diagnosis.State, diagnosis.Note = stepNow, "the model looks further"
		case d.Service == "" && !d.Settled:
			diagnosis.State, diagnosis.Note = stepStopped, "cause unknown"
		}
		if slices.ContainsFunc(d.Objections, func(o incident.Objection) bool { return o.Effect == incident.Blocked }) {
			review.State, review.Note = stepStopped, "blocked the action"
		}
	}
	if view.State == incident.Investigating && diagnosis.State != stepNow {
		evidence.State, evidence.Note = stepNow, "reading the sources"
	}
	return []step{evidence, diagnosis, review}
}

func fixSteps(view *agent.View) []step {
	approval, action, recovery := step{Name: "Approval"}, step{Name: "Action"}, step{Name: "Recovery"}
	fix := view.LastFix()
	if fix == nil {
		return []step{approval, action, recovery}
	}
	// reached is the step at which the proposal stands or ended.
	reached, state := &recovery, stepStopped
	switch fix.State {
	case agent.Pending, agent.Rejected, agent.Expired, agent.Superseded:
		reached = &approval
	case agent.Approved, agent.Running, agent.Withdrawn, agent.Failed, agent.Unknown:
		reached, approval.State, approval.Note = &action, stepDone, fix.Approvers()
	default:
		approval.State, approval.Note, action.State, action.Note = stepDone, fix.Approvers(), stepDone, fix.Plan.Steps[0].Name
	}
	if fix.State.Live() {
		state = stepNow
	} else if fix.State == agent.Recovered {
		state = stepDone
	}
	reached.State, reached.Note = state, string(fix.State)
	return []step{approval, action, recovery}
}
