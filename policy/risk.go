package policy

import (
	"fmt"
	"slices"

	"deputy/internal/incident"
)

// Facts are what policy knows about a plan. They are stored with the proposal,
// so that each later check judges the same thing.
type Facts struct {
	Env      string            `json:"env"`
	Kind     incident.Kind     `json:"kind"`
	Severity incident.Severity `json:"severity"`
	Plan     incident.Plan     `json:"plan"`
	// Dependents counts the services that call the plan's services, directly or not.
	Dependents int `json:"dependents"`
	// Confidence is the diagnosis's, and is empty when a person chose the action.
	Confidence incident.Confidence `json:"confidence,omitempty"`
	Objections int                 `json:"objections,omitempty"`
}

func (f Facts) public() bool {
	return len(f.Plan.Steps) == 1 && f.Plan.Steps[0].Kind == incident.Publish
}

// A Risk scores a plan from 0 to 100, and says why.
type Risk struct {
	Score   int      `json:"score"`
	Reasons []string `json:"reasons"`
}

// Level is low, medium or high.
func (r Risk) Level() string {
	switch {
	case r.Score >= 70:
		return "high"
	case r.Score >= 35:
		return "medium"
	}
	return "low"
}

func (r *Risk) add(points int, reason string) {
	if points > 0 {
		r.Score, r.Reasons = min(r.Score+points, 100), append(r.Reasons, reason)
	}
}

func assess(f Facts) Risk {
	var r Risk
	if f.public() {
		r.add(35, "public, and cannot be unsaid")
		return r
	}
	lasting := 0
	for _, step := range f.Plan.Steps {
		undone := slices.ContainsFunc(f.Plan.Undo, func(u incident.Step) bool { return u.Service == step.Service && u.Name == step.Name })
		switch {
		case undone || step.Kind == incident.Restart:
		case step.Kind == incident.Custom:
			lasting = 30
		default:
			lasting = max(lasting, 15)
		}
	}
	r.add(lasting, "no undo")
	r.add(min(4*f.Dependents, 24), fmt.Sprintf("dependent services: %d", f.Dependents))
	if f.Env == incident.Production {
		r.add(15, "production")
	}
	r.add(5*(len(f.Plan.Steps)-1), fmt.Sprintf("%d steps", len(f.Plan.Steps)))
	switch f.Confidence {
	case incident.HighConfidence:
	case incident.MediumConfidence:
		r.add(8, "medium confidence")
	case "":
		r.add(10, "chosen by a person")
	default:
		r.add(20, "low confidence")
	}
	r.add(min(8*f.Objections, 24), fmt.Sprintf("review objections: %d", f.Objections))
	if len(f.Plan.Criteria) == 0 {
		r.add(10, "cannot be verified")
	}
	return r
}
