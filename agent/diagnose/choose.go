package diagnose

import (
	"cmp"
	"regexp"
	"slices"

	"deputy/internal/incident"
)

// choose picks the suspect to accuse and its fix, which may be none. It moves
// on to a close second only when every fitting fix of the first was ruled out.
func (c Case) choose(suspects []incident.Suspect) (int, incident.Option) {
	for i, s := range first(suspects, citedSuspects) {
		if i > 0 && (s.Score < suspects[0].Score/2 || s.ExplainedBy != "") {
			continue
		}
		fitting := c.fitting(s)
		if len(fitting) > 0 && fitting[0].Tried != incident.RuledOutHere {
			return i, fitting[0]
		}
		if i == 0 && len(fitting) == 0 {
			break
		}
	}
	return 0, incident.Option{}
}

var triedOrder = map[incident.Tried]int{incident.HeldBefore: -1, incident.FailedBefore: 1, incident.RuledOutHere: 2}

// fitting lists the options that could mend what is wrong with a suspect, best first.
func (c Case) fitting(s incident.Suspect) []incident.Option {
	var fitting []incident.Option
	add := func(fits func(incident.Option) bool) {
		for _, o := range c.Options {
			if fits(o) {
				fitting = append(fitting, o)
			}
		}
	}
	change := c.blamed(s)
	if change != nil {
		add(func(o incident.Option) bool { return o.ChangeID != "" && o.ChangeID == change.ID })
		for _, kind := range undoKinds[change.Kind] {
			add(func(o incident.Option) bool { return o.Service == change.Service && o.Kind == kind && o.ChangeID == "" })
		}
	}
	for _, kind := range remedies(s, change != nil) {
		add(func(o incident.Option) bool { return o.Service == s.Service && o.Kind == kind })
	}
	// A fix that held in a similar incident fits by that fact, unless a change calls for an undoing that has not failed.
	exhausted := len(fitting) > 0 && !slices.ContainsFunc(fitting, func(o incident.Option) bool { return o.Tried != incident.FailedBefore })
	add(func(o incident.Option) bool {
		undoes := o.Kind == incident.Rollback || o.Kind == incident.Revert
		return o.Service == s.Service && o.Tried == incident.HeldBefore && !undoes && (change == nil || exhausted || o.Kind == incident.Custom)
	})
	if len(fitting) == 0 && c.worthRestarting(s, change) {
		add(func(o incident.Option) bool { return o.Service == s.Service && o.Kind == incident.Restart })
	}
	slices.SortStableFunc(fitting, func(a, b incident.Option) int { return cmp.Compare(triedOrder[a.Tried], triedOrder[b.Tried]) })
	return fitting
}

var outward = regexp.MustCompile(`(?i)\b(outbound|upstream|vendor|provider|external|third.party|carrier|rate.?limit\w*|quota)\b|https?://`)

func pointsOutward(s incident.Suspect) bool {
	return slices.ContainsFunc(telling(s), func(r incident.Reason) bool { return outward.MatchString(r.Text) })
}

// worthRestarting allows a restart as the last resort, for a service whose
// trouble is its own. Where a change is blamed, that is only if the operator
// allows no way to take changes back; the review then says that it stays in place.
func (c Case) worthRestarting(s incident.Suspect, change *incident.Change) bool {
	undoable := change != nil && slices.ContainsFunc(c.Options, func(o incident.Option) bool {
		return o.Service == change.Service && (o.Kind == incident.Rollback || o.Kind == incident.Revert)
	})
	return len(telling(s)) > 0 && !undoable && finding(s) == nil && s.ExplainedBy == "" && !pointsOutward(s)
}

var undoKinds = map[incident.ChangeKind][]incident.ActionKind{
	incident.Deploy:       {incident.Rollback},
	incident.Migration:    {incident.Rollback},
	incident.Flag:         {incident.Revert},
	incident.ConfigChange: {incident.Revert},
	incident.Scaling:      {incident.Revert, incident.Scale},
	incident.OtherChange:  {incident.Revert},
}

// What a new log line can say of its own cause.
var (
	outOfMemory     = regexp.MustCompile(`(?i)out ?of ?memory|\boom(-?kill\w*)?\b`)
	brokenMigration = regexp.MustCompile(`(?i)\b(migration|schema change)\b.{0,60}\b(fail\w*|error|incompatible)\b|\b(failed|incompatible) (migration|schema)\b`)
	outOfRoom       = regexp.MustCompile(`(?i)\bpool\b.{0,20}\bexhausted|too many (connections|clients)|remaining connection slots`)
)

func logs(r incident.Reason, what *regexp.Regexp) bool {
	return r.Signal == incident.SignalLog && r.Rose && what.MatchString(r.Text)
}

// remedies lists the kinds of action that the symptoms call for, strongest symptom first.
func remedies(s incident.Suspect, changed bool) []incident.ActionKind {
	if f := finding(s); f != nil {
		return f.Mends
	}
	var kinds []incident.ActionKind
	for _, r := range telling(s) {
		switch {
		case r.Finding != nil:
			kinds = append(kinds, r.Finding.Mends...)
		case r.Signal == incident.SignalRestarts, r.Signal == incident.SignalMemory && r.Rose,
			r.Signal == incident.SignalLog && outOfMemory.MatchString(r.Text):
			if !changed { // a restart would bring the same change back up
				kinds = append(kinds, incident.Restart)
			}
		case logs(r, brokenMigration):
			kinds = append(kinds, incident.Rollback) // migrations are often run with no record
		case logs(r, outOfRoom), r.Rose && (r.Signal == incident.SignalCPU || r.Signal == incident.SignalBacklog || r.Signal == incident.SignalTraffic):
			kinds = append(kinds, incident.Scale)
		}
	}
	return kinds
}

// finding returns the fault that a platform states as a cause, if there is one.
func finding(s incident.Suspect) *incident.Finding {
	for _, r := range s.Reasons {
		if r.Finding != nil && r.Finding.Weight >= 0.5 {
			return r.Finding
		}
	}
	return nil
}

// telling returns a suspect's symptoms, without those too faint beside the strongest to act on.
func telling(s incident.Suspect) []incident.Reason {
	symptoms := slices.DeleteFunc(slices.Clone(s.Reasons), func(r incident.Reason) bool { return r.Signal == incident.SignalChange })
	strongest := 0.0
	for _, r := range symptoms {
		strongest = max(strongest, r.Weight)
	}
	return slices.DeleteFunc(symptoms, func(r incident.Reason) bool {
		if logs(r, outOfMemory) || logs(r, brokenMigration) || logs(r, outOfRoom) {
			return r.Weight < strongest/6 // such a line is often only a warning, yet it names the cause
		}
		return r.Weight < strongest/3
	})
}
