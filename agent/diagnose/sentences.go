package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"deputy/agent/rank"
	"deputy/internal/incident"
	"deputy/internal/redact"
)

// cause says in one sentence what is wrong with a suspect.
func (c Case) cause(s incident.Suspect) string {
	change, f, trouble := c.blamed(s), finding(s), symptoms(s)
	switch {
	case change != nil && f != nil:
		return fmt.Sprintf("%s: %s, after the %s.", s.Service, f.Fault, describe(*change))
	case change != nil && trouble != "":
		return fmt.Sprintf("%s has had %s since the %s.", s.Service, trouble, describe(*change))
	case change != nil:
		return fmt.Sprintf("The trouble followed the %s on %s.", describe(*change), change.Service)
	case f != nil:
		return fmt.Sprintf("%s: %s.", s.Service, f.Fault)
	case trouble != "" && logged(s) != "":
		return fmt.Sprintf(`%s has %s, logging "%s", and no recorded change accounts for it.`, s.Service, trouble, logged(s))
	case trouble != "":
		return fmt.Sprintf("%s has %s, and no recorded change accounts for it.", s.Service, trouble)
	}
	return fmt.Sprintf("A note points to %s, though its metrics and logs do not confirm it.", s.Service)
}

// withHistory mentions how the chosen fix went in a similar incident.
func withHistory(cause string, o incident.Option) string {
	switch o.Tried {
	case incident.HeldBefore:
		return strings.TrimSuffix(cause, ".") + "; the proposed fix held before, in a similar incident."
	case incident.FailedBefore:
		return strings.TrimSuffix(cause, ".") + "; the proposed fix failed before, in a similar incident."
	}
	return cause
}

// symptomWords holds the words for a signal that rose and for one that fell.
var symptomWords = map[incident.Signal][2]string{
	incident.SignalErrors:   {"more errors", "more failures"},
	incident.SignalLatency:  {"slower responses", "a shift in latency"},
	incident.SignalTraffic:  {"more traffic", "less traffic"},
	incident.SignalCPU:      {"high CPU use", "a drop in CPU use"},
	incident.SignalMemory:   {"growing memory use", "a drop in memory use"},
	incident.SignalRestarts: {"restarts", "restarts"},
	incident.SignalBacklog:  {"a growing backlog", "a drop in queued work"},
	incident.SignalLog:      {"unusual log lines", "a change in its logs"},
}

func symptoms(s incident.Suspect) string {
	var phrases []string
	for _, r := range telling(s) {
		words, known := symptomWords[r.Signal]
		if metric := clip(r.Metric, 24); !known && metric != "" {
			words = [2]string{"a rise in " + metric, "a drop in " + metric}
		} else if !known && r.Finding == nil && len(phrases) > 0 {
			continue // an inference, such as from its callers, is no symptom to name
		} else if !known {
			words = [2]string{"signs of trouble", "signs of trouble"}
		}
		phrase := words[1]
		if r.Finding != nil {
			phrase = r.Finding.Fault
		} else if r.Rose {
			phrase = words[0]
		}
		if !slices.Contains(phrases, phrase) {
			phrases = append(phrases, phrase)
		}
	}
	return list(first(phrases, 2))
}

// logged returns the start of the line that a suspect's strongest new log pattern quotes. With no change to blame, it often names the cause.
func logged(s incident.Suspect) string {
	for _, r := range telling(s) {
		if _, line, quoted := strings.Cut(r.Text, `"`); quoted && r.Signal == incident.SignalLog && r.Rose {
			line = clip(strings.ReplaceAll(strings.TrimSuffix(line, `"`), `"`, "'"), 30)
			return strings.Replace(line, trimmedMark, "…", 1)
		}
	}
	return ""
}

// describe names a change: flag change "tax from 10 to 60".
func describe(ch incident.Change) string {
	noun := map[incident.ChangeKind]string{incident.Deploy: "deploy", incident.Migration: "migration", incident.Flag: "flag change",
		incident.ConfigChange: "configuration change", incident.Scaling: "scaling"}[ch.Kind]
	what := ch.Summary
	if what == "" {
		what = strings.TrimSpace(ch.Key + " " + redact.Value(ch.Key, ch.New))
	}
	if what == "" {
		return cmp.Or(noun, "change")
	}
	return fmt.Sprintf(`%s "%s"`, cmp.Or(noun, "change"), clip(redact.Text(what), 48))
}

// unknown says why no service is accused, and whether that is because all is well.
func (c Case) unknown(gaps []incident.Gap) (cause string, settled bool) {
	switch missing := failed(gaps); {
	case len(missing) > 0 && len(c.Seen) > 0:
		return fmt.Sprintf("The cause is unknown: nothing stands out in what was read, but %s could not be seen.", list(missing)), false
	case len(missing) > 0:
		return fmt.Sprintf("The cause is unknown: %s could not be seen.", list(missing)), false
	case c.Incident.Kind == incident.KindTicket:
		return "The cause is unknown: no runbook check or source explains this ticket.", false
	case len(c.Seen) == 0:
		return "The cause is unknown: there are no metrics or logs to go by.", false
	case c.standsOut() || len(c.notes()) > 0:
		return "The cause is unknown: the metrics and logs single out no service.", false
	}
	if top := c.Ranking.Suspects; len(top) > 0 && top[0].Score >= rank.StandsOut {
		return fmt.Sprintf("Nothing in what was read confirms the alert. %s has %s, which no caller feels.", top[0].Service, symptoms(top[0])), true
	}
	return fmt.Sprintf("Nothing abnormal shows in what was read for %s.", list(c.Seen)), true
}

// ruledOut lists what a person would otherwise go and check.
func (c Case) ruledOut(d incident.Diagnosis) []string {
	var lines []string
	for _, o := range c.Options {
		if o.Tried == incident.RuledOutHere {
			lines = append(lines, fmt.Sprintf("%s: rejected or did not help in this incident", cmp.Or(o.Plan.String(), o.Service+" "+string(o.Kind))))
		}
	}
	if d.Service == "" {
		return lines
	}
	for _, s := range first(d.Suspects, 4) {
		if s.Service != d.Service && s.ExplainedBy != "" {
			lines = append(lines, fmt.Sprintf("%s: its trouble follows from %s", s.Service, s.ExplainedBy))
		}
	}
	// With a source missing, "nothing abnormal" would only mean "not seen".
	quiet := slices.DeleteFunc(slices.Clone(c.Seen), func(name string) bool {
		i := indexOf(c.Ranking.Suspects, name)
		return len(failed(d.Gaps)) > 0 || name == d.Service || i >= 0 && len(telling(c.Ranking.Suspects[i])) > 0
	})
	var changes []string
	for _, ch := range c.changesExcept(nil) {
		switch {
		case d.Change != nil && ch.ID == d.Change.ID:
		case c.afterOnset(ch):
			changes = append(changes, fmt.Sprintf("The %s on %s: it came after the trouble began", describe(ch), ch.Service))
		case slices.Contains(quiet, ch.Service):
			changes = append(changes, fmt.Sprintf("The %s on %s: nothing abnormal there", describe(ch), ch.Service))
		}
	}
	lines = append(lines, first(changes, citedChanges)...)
	if len(quiet) > 0 {
		lines = append(lines, list(quiet)+": nothing abnormal")
	}
	return lines
}

// list writes names as a person would: a, b and c; or a, b, c and 4 more.
func list(names []string) string {
	switch n := len(names); {
	case n < 2:
		return strings.Join(names, "")
	case n > 4:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:3], ", "), n-3)
	default:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	}
}
