package diagnose

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"deputy/internal/incident"
)

// Answer replies to a question from the incident's evidence, with the same
// tools and claim check as Revise. With no model, or a failed one, it quotes the
// stored evidence that is most relevant and says so. It fails only if the ledger does.
func (in Investigator) Answer(ctx context.Context, c Case, question string, ledger Ledger) (incident.Answer, error) {
	all, err := ledger.Evidence(ctx)
	if err != nil {
		return incident.Answer{}, fmt.Errorf("read the evidence: %w", err)
	}
	ranked, matching := byRelevance(all, question)
	answer := incident.Answer{Claims: []incident.Claim{}, Remark: "No model is in use."}
	if in.Model != nil {
		var claims []incident.Claim
		v := conversation{Investigator: in, scope: c.Scope, ledger: ledger, evidence: all, system: answerPrompt, final: answerTool}
		v.accept = func(arguments string) string {
			var said conclusion
			if json.Unmarshal([]byte(arguments), &said) != nil {
				return "the arguments must be JSON with claims"
			}
			if claims, answer.Dropped = checked(said.Claims, v.evidence); len(claims) == 0 {
				return "no claim is borne out by the evidence that it cites"
			}
			return ""
		}
		err := v.hold(ctx, c.Incident.Severity, func(shown []incident.Evidence) string {
			p := c.opening()
			p.section("Question:", []string{question}, 180, 200)
			return p.close(c.Gaps, shown)
		}, ranked)
		if v.ledgerErr != nil {
			return incident.Answer{}, v.ledgerErr
		}
		if answer.Remark = v.remark(err); err == nil {
			answer.Claims, answer.Model = claims, in.Model.Name()
			return answer, nil
		}
	}
	switch {
	case len(ranked) == 0:
		answer.Remark += " There is no stored evidence to answer from."
	case matching == 0:
		answer.Remark += " No stored evidence matches the question; this is what was found first."
	default:
		ranked = ranked[:matching]
		answer.Remark += " This is the stored evidence closest to the question."
	}
	for _, e := range first(ranked, 3) {
		answer.Claims = append(answer.Claims, claimOf(e))
	}
	return answer, nil
}

// topics are words that people use for a kind of evidence, which its text may not hold.
var topics = map[string]string{
	changeTool: "deploy release rollout flag config", runbookTool: "runbook fix", lessonTool: "earlier previous last happened",
}

// byRelevance orders usable evidence, without repeats, by the rare words that it shares with the question, and counts what shares any.
func byRelevance(all []incident.Evidence, question string) (ranked []incident.Evidence, matching int) {
	asked, seen := stems(question), map[[2]string]bool{}
	holders := map[string][]incident.EvidenceID{}
	for _, e := range all {
		if key := [2]string{e.Service, e.Text}; !e.Failed && !seen[key] {
			seen[key], ranked = true, append(ranked, e)
			for stem := range stems(e.Text + " " + e.Service + " " + e.Tool + " " + topics[e.Tool]) {
				if asked[stem] {
					holders[stem] = append(holders[stem], e.ID)
				}
			}
		}
	}
	scores := map[incident.EvidenceID]int{}
	for _, ids := range holders {
		for _, id := range ids {
			scores[id] += int(1000 * math.Log1p(float64(len(ranked))/float64(len(ids))))
		}
	}
	slices.SortStableFunc(ranked, func(a, b incident.Evidence) int { return scores[b.ID] - scores[a.ID] })
	return ranked, len(scores)
}
