package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"deputy/agent/model"
	"deputy/internal/incident"
	"deputy/internal/redact"
)

// briefTokens is the size of a brief, whatever the size of the estate or of the model's context.
const briefTokens = 1000

// A page is text that is written within a budget of tokens.
type page struct {
	text strings.Builder
	left int
}

// section writes as many lines as fit in tokens, each cut to perLine, and says how many it left out.
func (p *page) section(heading string, lines []string, perLine, tokens int) {
	const leftOutTokens = 12
	room := min(tokens, p.left) - leftOutTokens
	if len(lines) == 0 || room < 20 {
		return
	}
	write := func(line string) {
		cost := model.Tokens(line) + 1
		p.text.WriteString(line + "\n")
		p.left, room = p.left-cost, room-cost
	}
	write(heading)
	for i, line := range lines {
		line = clip(redact.Text(line), perLine)
		if i == 0 {
			line = clip(line, room-1)
		} else if model.Tokens(line) >= room {
			write(fmt.Sprintf("(%d more trimmed)", len(lines)-i))
			return
		}
		write(line)
	}
}

// opening starts a brief with the incident and its alerts, which are never left out.
func (c Case) opening() *page {
	p, i := &page{left: briefTokens}, c.Incident
	lines := []string{fmt.Sprintf("%s %s %s: %s", i.ID, i.Env, i.Severity, clip(redact.Text(i.Title), 40))}
	if i.Text != "" {
		lines = append(lines, "Reported: "+i.Text)
	}
	p.section("Incident:", lines, 150, 240)
	var alerts []string
	seen := map[[2]string]bool{}
	for _, a := range c.Alerts {
		if key := [2]string{a.Name, a.Service}; !seen[key] {
			seen[key] = true
			alerts = append(alerts, fmt.Sprintf("- %s [%s] %s", a.Name, a.Service, a.Summary))
		}
	}
	p.section("Alerts:", alerts, 45, 100)
	return p
}

// close ends a brief with what could not be seen, and gives the evidence all the room that is left.
func (p *page) close(gaps []incident.Gap, evidence []incident.Evidence) string {
	var missing, lines []string
	for _, g := range gaps {
		missing = append(missing, fmt.Sprintf("- %s: %s", g.Source, g.Reason))
	}
	p.section("Not seen:", missing, 25, 70)
	for _, e := range evidence {
		lines = append(lines, evidenceLine(e))
	}
	p.section("Evidence:", lines, min(90, p.left/4), p.left)
	return p.text.String()
}

func evidenceLine(e incident.Evidence) string {
	state := ""
	if e.Failed {
		state = " FAILED"
	} else if e.Cut {
		state = " (partial)"
	}
	return fmt.Sprintf("%s [%s] %s%s: %s", e.ID, e.Service, e.Tool, state, e.Text)
}

// brief is what the model is told about a case.
func (c Case) brief(rules incident.Diagnosis, evidence []incident.Evidence) string {
	p := c.opening()
	var suspects, calls, actions []string
	for _, s := range first(rules.Suspects, 5) {
		suspects = append(suspects, s.Service)
	}
	for _, e := range c.Edges {
		if top := first(suspects, citedSuspects); len(calls) < 12 && (slices.Contains(top, e.Caller) || slices.Contains(top, e.Callee)) {
			calls = append(calls, e.Caller+">"+e.Callee)
		}
	}
	lines := []string{fmt.Sprintf("service=%s action=%s confidence=%s", cmp.Or(rules.Service, unknown), cmp.Or(rules.Option, none), rules.Confidence)}
	if len(suspects) > 0 {
		lines = append(lines, "Suspects, likeliest first: "+strings.Join(suspects, ", "))
	}
	if len(calls) > 0 {
		lines = append(lines, "Calls: "+strings.Join(calls, " "))
	}
	p.section("Statistical ranking:", lines, 45, 140)
	for _, o := range c.offered(rules) {
		actions = append(actions, strings.Join([]string{o.ID, "[" + o.Service + "]", string(o.Kind) + ":", string(o.Tried), o.Plan.String(), o.About}, " "))
	}
	p.section("Actions:", actions, 36, 180)
	return p.close(rules.Gaps, evidence)
}

// offered lists the options that may be chosen: the rules' choice, then by the rank of their service.
func (c Case) offered(rules incident.Diagnosis) []incident.Option {
	place := func(o incident.Option) int {
		if o.ID == rules.Option {
			return -1
		}
		if i := indexOf(rules.Suspects, o.Service); i >= 0 {
			return i
		}
		return len(rules.Suspects)
	}
	options := slices.DeleteFunc(slices.Clone(c.Options), func(o incident.Option) bool { return o.Tried == incident.RuledOutHere })
	slices.SortStableFunc(options, func(a, b incident.Option) int { return place(a) - place(b) })
	return options
}

// byImportance orders evidence so that a short brief still has some of each kind:
// three pieces on the accused for each on a rival, each note, and each runbook section or lesson.
func (c Case) byImportance(accused string, observed []incident.Evidence) []incident.Evidence {
	all := slices.Concat(observed, c.notes(), slices.DeleteFunc(slices.Clone(c.Context), func(e incident.Evidence) bool { return e.Tool == noteTool }))
	round, counts := map[incident.EvidenceID]int{}, map[string]int{}
	for i, e := range all {
		group := e.Service
		if i >= len(observed) {
			group = "tool " + e.Tool
		}
		if round[e.ID] = counts[group] * 3; group == accused {
			round[e.ID] = counts[group] - 1
		}
		counts[group]++
	}
	slices.SortStableFunc(all, func(a, b incident.Evidence) int { return round[a.ID] - round[b.ID] })
	return all
}
