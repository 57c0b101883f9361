package diagnose

import (
	"slices"
	"strings"

	"deputy/internal/incident"
)

// withKnowledge cites the lessons and the runbook section that were retrieved. With
// no verdict, it first cites the records that could be read, for the person who takes over.
func (c Case) withKnowledge(claims []incident.Claim) []incident.Claim {
	_, judged := c.verdict()
	var known []incident.Claim
	sections := 0
	for _, e := range c.Context {
		if e.Failed || slices.ContainsFunc(claims, func(cl incident.Claim) bool { return slices.Contains(cl.Evidence, e.ID) }) {
			continue
		}
		switch e.Tool {
		case noteTool:
		case runbookTool, lessonTool:
			if e.Tool == runbookTool {
				if sections++; sections > 1 {
					continue
				}
			}
			known = append(known, incident.Claim{Text: strings.TrimSpace(incident.Shorten(e.Text, 280)), Evidence: []incident.EvidenceID{e.ID}})
		default:
			if !judged {
				claims = append(claims, claimOf(e))
			}
		}
	}
	return append(claims, known...)
}
