package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

const (
	// How many suspects, reasons and unblamed changes become evidence.
	citedSuspects, citedReasons, citedChanges = 3, 5, 3
	// keptSuspects is how many a diagnosis lists.
	keptSuspects = 10
	// noteWeight is what being named by a person adds, as a share of the first suspect's score.
	noteWeight = 0.75
)

var clearing = regexp.MustCompile(`(?i)\b(fine|healthy|innocent|unrelated|unaffected|ruled? out|(is|looks) (ok|okay|normal)|(not|isn.t) (the (cause|problem|culprit)|at fault|to blame)|it.?s not|it is not)\b`)

// notes returns what people said, newest first.
func (c Case) notes() []incident.Evidence {
	notes := slices.DeleteFunc(slices.Clone(c.Context), func(e incident.Evidence) bool { return e.Tool != noteTool })
	slices.SortFunc(notes, func(a, b incident.Evidence) int { return cmp.Compare(b.ID, a.ID) })
	return notes
}

// pointTo reports whether a note names the service, and the newest that does so does not clear it.
func pointTo(notes []incident.Evidence, service string) bool {
	for _, note := range notes {
		for _, clause := range clauseBreak.Split(note.Text, -1) {
			if names(clause, service) {
				return !clearing.MatchString(clause)
			}
		}
	}
	return false
}

var clauseBreak = regexp.MustCompile(`[.,;!]\s|\n|\sbut\s`)

// suspects returns the ranking, masked, with people's notes counted in.
func (c Case) suspects() []incident.Suspect {
	suspects, notes := slices.Clone(c.Ranking.Suspects), c.notes()
	if len(notes) > 0 {
		bonus := 1.0
		if len(suspects) > 0 && suspects[0].Score > 0 {
			bonus = suspects[0].Score * noteWeight
			if !c.standsOut() {
				bonus = suspects[0].Score * 2
			}
		}
		for _, service := range c.services() {
			if !pointTo(notes, service) {
				continue
			}
			if i := indexOf(suspects, service); i >= 0 {
				suspects[i].Score += bonus
			} else {
				suspects = append(suspects, incident.Suspect{Service: service, Score: bonus})
			}
		}
		slices.SortStableFunc(suspects, func(a, b incident.Suspect) int { return cmp.Compare(b.Score, a.Score) })
	}
	masked := make([]incident.Suspect, 0, keptSuspects)
	for _, s := range first(suspects, keptSuspects) {
		s.Reasons = append([]incident.Reason{}, s.Reasons...)
		for i, r := range s.Reasons {
			s.Reasons[i].Text, s.Reasons[i].Query = redact.Text(r.Text), redact.Text(r.Query)
			if r.Finding != nil {
				s.Reasons[i].Finding = new(*r.Finding)
				s.Reasons[i].Finding.Detail = redact.Text(r.Finding.Detail)
			}
		}
		masked = append(masked, s)
	}
	return masked
}

// standsOut reports whether the ranking accuses anyone.
func (c Case) standsOut() bool {
	return len(c.Ranking.Suspects) > 0 && c.Ranking.Confidence != "" && c.Ranking.Confidence != incident.NoConfidence
}

func indexOf(suspects []incident.Suspect, service string) int {
	return slices.IndexFunc(suspects, func(s incident.Suspect) bool { return s.Service == service })
}

// promote moves a service to the front, and adds it if the ranking left it out.
func promote(suspects []incident.Suspect, service string) []incident.Suspect {
	i := indexOf(suspects, service)
	if i < 0 {
		return slices.Concat([]incident.Suspect{{Service: service, Reasons: []incident.Reason{}}}, suspects)
	}
	return slices.Concat(suspects[i:i+1], suspects[:i], suspects[i+1:])
}

// cited returns a suspect's strongest reasons, always with the one that holds its blamed change.
func (c Case) cited(s incident.Suspect) []incident.Reason {
	reasons := slices.Clone(first(s.Reasons, citedReasons))
	if i := c.blame(s); i >= citedReasons {
		reasons[citedReasons-1] = s.Reasons[i]
	}
	return reasons
}

// observations is what the sweep found, as evidence that is not yet stored: the top suspects' reasons, then the latest other changes.
func (c Case) observations(suspects []incident.Suspect) []incident.Evidence {
	var found []incident.Evidence
	covered := map[string]bool{}
	for _, s := range first(suspects, citedSuspects) {
		for _, r := range c.cited(s) {
			found = append(found, incident.Evidence{Tool: toolOf(r), Service: s.Service, Text: r.Text, At: c.Scope.To, Origin: r.Origin})
			if r.Change != nil {
				covered[r.Change.ID] = true
			}
		}
	}
	for _, ch := range first(c.changesExcept(covered), citedChanges) {
		text := fmt.Sprintf("%s at %s", describe(ch), ch.At.UTC().Format("15:04 UTC"))
		found = append(found, incident.Evidence{Tool: changeTool, Service: ch.Service, Text: redact.Text(text), At: c.Scope.To, Origin: incident.Origin{Source: ch.Source}})
	}
	return found
}

// changesExcept returns the case's other changes, newest first.
func (c Case) changesExcept(ids map[string]bool) []incident.Change {
	changes := slices.DeleteFunc(slices.Clone(c.Changes), func(ch incident.Change) bool { return ids[ch.ID] })
	slices.SortStableFunc(changes, func(a, b incident.Change) int { return b.At.Compare(a.At) })
	return changes
}

func toolOf(r incident.Reason) string {
	switch {
	case r.Finding != nil:
		return cmp.Or(r.Finding.Source, r.Source, findingsTool)
	case r.Signal == incident.SignalChange:
		return changeTool
	case r.Signal == incident.SignalLog:
		return logTool
	}
	return metricTool
}

// onsetSlack allows for a change being reported when its rollout ends, and for an onset known only to a sample.
const onsetSlack = 2 * time.Minute

func (c Case) afterOnset(ch incident.Change) bool {
	return !c.Ranking.Onset.IsZero() && ch.At.After(c.Ranking.Onset.Add(onsetSlack))
}

// The weight from which a change is blamed. It takes more when the symptoms, such as a leak, an overload or a vendor's errors, are a cause in themselves.
const faintChange, plainChange = 0.3, 0.55

// blame returns the index of the reason that holds the suspect's likeliest change, or -1.
func (c Case) blame(s incident.Suspect) int {
	if len(s.Reasons) == 0 {
		return -1
	}
	least := faintChange
	if finding(s) == nil && (len(remedies(s, false)) > 0 || pointsOutward(s)) {
		least = plainChange
	}
	least = min(least, s.Reasons[0].Weight/2)
	return slices.IndexFunc(s.Reasons, func(r incident.Reason) bool {
		return r.Change != nil && r.Weight >= least && !c.afterOnset(*r.Change)
	})
}

func (c Case) blamed(s incident.Suspect) *incident.Change {
	if i := c.blame(s); i >= 0 {
		return s.Reasons[i].Change
	}
	return nil
}
