package rank

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"deputy/internal/incident"
)

// weighChanges blames a change by how shortly before the onset it came, how sick
// its service or that service's callers are, and whether the symptoms echo its words.
func (e *estate) weighChanges(changes []incident.Change) {
	sickness := map[*service]float64{}
	for _, s := range e.services {
		sickness[s] = s.score()
	}
	for _, f := range e.findings {
		s := e.service(f.Service)
		sickness[s] = max(sickness[s], f.Weight)
	}
	// An alert alone can speak against a change, but not where errors and latency are measured and nothing moved.
	looksWell := map[*service]bool{}
	for s, score := range sickness {
		looksWell[s] = s.measures(errorFamily) && s.measures(latencyFamily) && score < 0.25
	}
	changed := map[*service]bool{}
	for _, c := range changes {
		if s := e.service(c.Service); recency(e.onset.Sub(c.At), false) > 0.5 {
			changed[s] = true
		}
	}
	// The nearest comes first, and so stays first among equals.
	changes = slices.Clone(changes)
	slices.SortStableFunc(changes, func(a, b incident.Change) int { return b.At.Compare(a.At) })
	type blame struct {
		service, caller *service
		clue            *clue
	}
	var blames []blame
	for _, c := range changes {
		s, lead := e.service(c.Service), e.onset.Sub(c.At)
		b := blame{service: s}
		echo := s.echoes(c)
		involved := certainty(sickness[s])
		if s.alerted && s.explainedBy == "" && !looksWell[s] {
			involved = max(involved, 0.5)
		}
		if s.explainedBy != "" && echo == "" {
			involved *= 0.3
		}
		for _, caller := range s.callers {
			heard := caller.echoes(c)
			through := certainty(caller.strongest(relayed...))
			if heard == "" && !caller.names(s) {
				through *= caller.unaccounted(s, changed[caller])
			}
			if through > involved {
				involved, b.caller, echo = through, caller, cmp.Or(echo, heard)
			}
		}
		weight := involved * recency(lead, echo != "")
		if echo != "" {
			weight *= 1.5
		} else if c.Kind == incident.Scaling || c.Kind == incident.OtherChange {
			weight *= 0.85
		}
		if weight < 0.15 {
			continue
		}
		b.clue = &clue{
			Reason: incident.Reason{Signal: incident.SignalChange, Weight: 1.1 * weight, Change: &c, Origin: incident.Origin{Source: c.Source}},
			family: changeFamily,
			words:  func() string { return tellChange(c, lead, echo, b.caller) },
		}
		blames = append(blames, b)
	}
	for _, b := range blames {
		b.service.add(b.clue)
		if b.caller != nil && b.clue.Weight >= 0.7 && !changed[b.caller] && b.caller.explainedBy == "" {
			b.caller.explainedBy = b.service.name
			b.caller.discount(0.5, relayed...)
		}
	}
}

// certainty maps a score to how surely the service is sick: 0 for ordinary noise, 1 for a plain fault.
func certainty(score float64) float64 { return min(1, max(0, (score-0.2)/0.4)) }

// recency is 1 for a change just before the onset, and 0 for one after it or long before.
func recency(lead time.Duration, echoed bool) float64 {
	half := 15 * time.Minute
	if echoed {
		half = time.Hour
	}
	if lead < -time.Second { // samples are stamped in whole seconds
		return 0
	}
	x := max(0, lead.Seconds()/half.Seconds())
	return 1 / (1 + x/2 + x*x/2)
}

// unaccounted is how much of the caller's trouble is left for a change to its dependency to explain.
func (s *service) unaccounted(dependency *service, changed bool) float64 {
	switch {
	case changed, s.explainedBy != "" && s.explainedBy != dependency.name, s.strongest(inherent...) >= 0.4:
		return 0.1
	case dependency.observed() && (s.strongest(logFamily) >= 0.4 || s.strongest(backlogFamily, otherFamily) >= 0.4 || s.surged()):
		return 0.1 // it tells of trouble of its own, while the dependency is seen to be well
	}
	return 0.85
}

func (s *service) surged() bool {
	return slices.ContainsFunc(s.clues, func(c *clue) bool { return c.Signal == incident.SignalTraffic && c.Rose && c.shift.size >= 5 })
}

// names reports whether the service's new log lines name the other.
func (s *service) names(other *service) bool {
	return slices.ContainsFunc(s.clues, func(c *clue) bool { return c.Rose && c.Weight >= 0.35 && mentions(c.line, other.name) })
}

// commonWords say nothing about which change a symptom follows from.
var commonWords = strings.Fields(`the and for from with into that this not new old set add use fix bump update updated change changed
	enable enabled disable disabled true false deploy deployed release version config flag service request requests error errors failed
	info warn level msg http total seconds rate ratio max min`)

// echoes returns where the service's symptoms repeat the change's own words, or "".
func (s *service) echoes(change incident.Change) string {
	words := slices.DeleteFunc(wordsOf(change.Key+" "+change.Summary), func(w string) bool {
		return len(w) < 3 || w[0] <= '9' || slices.Contains(commonWords, w) ||
			slices.Contains(wordsOf(s.name+" "+change.Service), w)
	})
	for _, c := range s.clues {
		if c.Weight < 0.2 || c.family == logFamily && !c.Rose {
			continue
		}
		text, where := c.line, "new log lines mention"
		if c.track != nil {
			text, where = c.Metric, "the metric that moved mentions"
		}
		text = text[:min(len(text), 1000)]
		if len(change.Key) >= 3 && mentions(text, change.Key) {
			return where + " " + quote(change.Key)
		}
		for _, w := range wordsOf(text) {
			if slices.Contains(words, w) {
				return where + " " + quote(w)
			}
		}
	}
	return ""
}

func tellChange(c incident.Change, lead time.Duration, echo string, caller *service) string {
	what := c.Summary
	if what == "" {
		what = strings.TrimSpace(c.Key + " " + c.New)
	}
	text := "change"
	switch c.Kind {
	case incident.Deploy, incident.Migration:
		text = string(c.Kind)
	case incident.Flag, incident.ConfigChange, incident.Scaling:
		text = string(c.Kind) + " change"
	}
	if what != "" {
		text += " " + quote(what)
	}
	text += fmt.Sprintf(" came %s before the onset", incident.Span(lead))
	if caller != nil {
		text += " in its caller " + caller.name
	}
	if echo != "" {
		text += ", and " + echo
	}
	return text
}
