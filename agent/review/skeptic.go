package review

import (
	"time"

	"deputy/internal/incident"
)

const (
	// closeRival is the share of the accused's score from which a rival is worth a mention.
	closeRival = 0.9
	// onsetSlack allows for a change being reported when its rollout ends.
	onsetSlack = 2 * time.Minute
	staleAfter = 6 * time.Hour
)

// skeptic asks whether a rival explains more, and whether the blamed change came first.
func skeptic(in Input, found *objections) {
	d, accused := in.Diagnosis, in.accused()
	if d.Service == "" {
		return
	}
	if by := accused.ExplainedBy; by != "" {
		found.add(in.ifModel(incident.Lowered), "The trouble of %s may only follow from that of %s.", d.Service, by)
	} else if rival, ok := in.rival(); ok && rival.Score > accused.Score {
		found.add(in.ifModel(incident.Lowered), "The measurements point more to %s than to %s.", rival.Service, d.Service)
	} else if ok && rival.Score >= accused.Score*closeRival {
		effect := incident.Noted
		if d.Confidence == incident.HighConfidence && d.Change == nil {
			effect = incident.Lowered
		}
		found.add(effect, "%s looks nearly as abnormal, and %s does not account for it.", rival.Service, d.Service)
	}
	if d.Change == nil || d.Onset.IsZero() || d.Change.At.IsZero() {
		return
	}
	switch lead := d.Onset.Sub(d.Change.At); {
	case lead < -onsetSlack:
		found.add(incident.Lowered, "The blamed change came %s after the trouble began.", incident.Span(-lead))
		if in.Option != nil && undoes(*in.Option) && d.Model != "" {
			found.add(incident.Blocked, "Taking back a later change cannot remove the cause.")
		}
	case lead > staleAfter:
		found.add(incident.Lowered, "The blamed change was live for %s before the trouble began.", incident.Span(lead))
	}
}

// rival returns the strongest other suspect whose trouble nothing explains.
func (in Input) rival() (incident.Suspect, bool) {
	for _, s := range in.Ranking.Suspects {
		if in.Ranking.Confidence != incident.NoConfidence && s.Service != in.Diagnosis.Service && s.ExplainedBy == "" && s.Score > 0 {
			return s, true
		}
	}
	return incident.Suspect{}, false
}
