package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

// Rules diagnoses a case with no model. It records the evidence that it cites
// in one call, and fails only if the ledger does.
func Rules(ctx context.Context, c Case, ledger Ledger) (incident.Diagnosis, error) {
	d := incident.Diagnosis{Confidence: incident.NoConfidence, Suspects: c.suspects(), Gaps: c.gaps()}
	var evidence []incident.Evidence
	if found := c.observations(d.Suspects); len(found) > 0 {
		var err error
		if evidence, err = ledger.Record(ctx, found...); err != nil {
			return incident.Diagnosis{}, fmt.Errorf("record the sweep's evidence: %w", err)
		}
	}
	if verdict, ok := c.verdict(); ok {
		c.follow(&d, verdict)
	} else if c.accusable(d.Suspects) {
		c.accuse(&d, evidence)
	} else {
		d.Cause, d.Settled = c.unknown(d.Gaps)
	}
	if d.Service != "" {
		d.Onset, d.Suspects = c.Ranking.Onset, promote(d.Suspects, d.Service)
	}
	d.Cause, d.Claims, d.RuledOut = redact.Text(d.Cause), c.withKnowledge(c.withNotes(d.Claims)), c.ruledOut(d)
	return d, nil
}

// verdict returns the first runbook verdict whose fix has not been ruled out. One whose fix failed before comes last.
func (c Case) verdict() (incident.Verdict, bool) {
	for _, failed := range []bool{false, true} {
		for _, v := range c.Verdicts {
			if tried := c.option(v.Option).Tried; tried != incident.RuledOutHere && failed == (tried == incident.FailedBefore) {
				return v, true
			}
		}
	}
	return incident.Verdict{}, false
}

func (c Case) follow(d *incident.Diagnosis, v incident.Verdict) {
	o := c.option(v.Option)
	d.Service, d.Cause, d.Option, d.Settled, d.Confidence = v.Service, v.Cause, o.ID, v.Settled, incident.HighConfidence
	if i := indexOf(d.Suspects, v.Service); i >= 0 && !v.Settled {
		d.Change = c.blamed(d.Suspects[i]) // the runbook knows the fix, but people still need to know what changed
	}
	d.Change = cmp.Or(c.undoneBy(o), d.Change)
	for _, e := range c.Context {
		if slices.Contains(v.Evidence, e.ID) && !e.Failed {
			d.Claims = append(d.Claims, claimOf(e))
		}
	}
	if len(d.Claims) == 0 && len(v.Evidence) > 0 {
		d.Claims = []incident.Claim{{Text: redact.Text(fmt.Sprintf("A check in the runbook %s held.", v.Runbook)), Evidence: v.Evidence}}
	}
}

func (c Case) undoneBy(o incident.Option) *incident.Change {
	if i := slices.IndexFunc(c.Changes, func(ch incident.Change) bool { return ch.ID == o.ChangeID }); i >= 0 && o.ChangeID != "" {
		return &c.Changes[i]
	}
	return nil
}

func (c Case) accusable(suspects []incident.Suspect) bool {
	if len(suspects) == 0 {
		return false
	}
	return pointTo(c.notes(), suspects[0].Service) || c.standsOut() && len(suspects[0].Reasons) > 0
}

func (c Case) accuse(d *incident.Diagnosis, evidence []incident.Evidence) {
	at, option := c.choose(d.Suspects)
	s := d.Suspects[at]
	d.Service, d.Option, d.Change, d.Confidence = s.Service, option.ID, c.blamed(s), incident.LowConfidence
	if c.standsOut() && s.Service == c.Ranking.Suspects[0].Service {
		d.Confidence = c.Ranking.Confidence
	}
	d.Cause = withHistory(c.cause(s), option)
	for _, earlier := range d.Suspects[:at] { // evidence is in the order of the suspects
		evidence = evidence[len(c.cited(earlier)):]
	}
	for _, e := range evidence[:len(c.cited(s))] {
		d.Claims = append(d.Claims, claimOf(e))
	}
}

// claimOf is the claim that only repeats a piece of evidence.
func claimOf(e incident.Evidence) incident.Claim {
	text := clip(e.Text, 160)
	if e.Tool == noteTool {
		text = "Noted: " + text
	}
	return incident.Claim{Text: text, Evidence: []incident.EvidenceID{e.ID}}
}

// withNotes adds the latest notes that no claim cites yet.
func (c Case) withNotes(claims []incident.Claim) []incident.Claim {
	for _, note := range first(c.notes(), 3) {
		if !slices.ContainsFunc(claims, func(cl incident.Claim) bool { return slices.Contains(cl.Evidence, note.ID) }) {
			claims = append(claims, claimOf(note))
		}
	}
	return claims
}

// gaps adds the incident's own services for which no source had anything.
func (c Case) gaps() []incident.Gap {
	var gaps []incident.Gap
	for _, g := range c.Gaps {
		if g.Reason = redact.Text(g.Reason); !slices.Contains(gaps, g) {
			gaps = append(gaps, g)
		}
	}
	unseen := slices.DeleteFunc(slices.Clone(c.Incident.Services), func(name string) bool {
		return slices.Contains(c.Seen, name) || indexOf(c.Ranking.Suspects, name) >= 0
	})
	if len(unseen) > 0 && len(failed(gaps)) == 0 && c.Incident.Kind != incident.KindTicket {
		gaps = append(gaps, incident.Gap{Source: list(unseen), Reason: "no source has metrics or logs under this name"})
	}
	return gaps
}

// failed names the sources that gave no answer, as opposed to a shortened one.
func failed(gaps []incident.Gap) []string {
	var sources []string
	for _, g := range gaps {
		if !g.Cut && !slices.Contains(sources, g.Source) {
			sources = append(sources, g.Source)
		}
	}
	return sources
}
