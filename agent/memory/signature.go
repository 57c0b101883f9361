// Package memory keeps what incidents taught, and recalls it for similar ones.
// A lesson can reorder the allowed fixes and be cited. It has no say in
// confidence, risk or who must approve.
package memory

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"deputy/agent/diagnose"
	"deputy/internal/incident"
)

// A Signature is how an incident looked, without the numbers and versions that differ each time.
// Incidents are similar if service and trigger are the same and most signs are shared.
type Signature struct {
	Service string `json:"service"`
	// Trigger is the kind of change, the stated fault or the runbook that accounted for it, if any.
	Trigger string   `json:"trigger,omitempty"`
	Signs   []string `json:"signs,omitempty"`
}

var (
	plainWord = regexp.MustCompile(`\b[a-z]{3,}\b`)
	withDigit = regexp.MustCompile(`\S*\d\S*`)
)

// gist is the first words of a message, without those that hold a number.
func gist(text string) string {
	return strings.Join(plainWord.FindAllString(withDigit.ReplaceAllString(strings.ToLower(text), ""), 6), " ")
}

// SignatureOf draws on measurements and checks alone, so neither a model nor an earlier lesson can shape it.
func SignatureOf(c diagnose.Case) (s Signature) {
	for _, al := range c.Alerts[:min(len(c.Alerts), 3)] {
		s.Signs = append(s.Signs, "alert "+incident.Shorten(strings.ToLower(al.Name), 100))
	}
	if len(c.Incident.Services) > 0 {
		s.Service = c.Incident.Services[0]
	}
	switch {
	case len(c.Verdicts) > 0:
		v := c.Verdicts[0]
		s.Service, s.Trigger, s.Signs = v.Service, "runbook "+v.Runbook, []string{"finding " + gist(v.Cause)}
	case c.Ranking.Confidence != incident.NoConfidence && len(c.Ranking.Suspects) > 0:
		s.describe(c.Ranking.Suspects[0])
	}
	slices.Sort(s.Signs)
	s.Signs = slices.Compact(s.Signs)
	return s
}

func (s *Signature) describe(suspect incident.Suspect) {
	s.Service = suspect.Service
	for _, r := range suspect.Reasons[:min(len(suspect.Reasons), 6)] {
		_, line, quoted := strings.Cut(r.Text, `"`)
		switch {
		case r.Change != nil:
			s.Trigger = cmp.Or(s.Trigger, strings.TrimSpace(string(r.Change.Kind)+" "+changedKey(*r.Change)))
		case r.Finding != nil:
			s.Trigger = cmp.Or(s.Trigger, gist(r.Finding.Fault))
			s.Signs = append(s.Signs, "fault "+gist(r.Finding.Fault))
		case r.Signal == incident.SignalLog && quoted:
			s.Signs = append(s.Signs, "log "+gist(line))
		case r.Rose:
			s.Signs = append(s.Signs, string(r.Signal)+" rose")
		default:
			s.Signs = append(s.Signs, string(r.Signal)+" fell")
		}
	}
}

func changedKey(c incident.Change) string {
	if c.Kind == incident.Flag || c.Kind == incident.ConfigChange {
		return c.Key
	}
	return ""
}

// similar reports whether more than half of all the signs of two incidents are shared.
func similar(a, b []string) bool {
	shared := 0
	for _, sign := range a {
		if slices.Contains(b, sign) {
			shared++
		}
	}
	return 2*shared > len(a)+len(b)-shared
}

// FixOf names a plan without its versions and ids, which are never the same twice.
func FixOf(plan incident.Plan) string {
	var steps []string
	for _, step := range plan.Steps {
		steps = append(steps, strings.TrimSpace(step.Service+" "+step.Name+" "+step.Args["key"]))
	}
	return strings.Join(steps, ", then ")
}
