package diagnose

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	"deputy/internal/incident"
)

// maxClaims is how many of a model's claims are read. A card has no room for more.
const maxClaims = 6

// A statement is a claim as a model writes it. It may cite "E3", 3 or "E3, E4", or only in its text.
type statement struct {
	Text     string          `json:"text"`
	Evidence json.RawMessage `json:"evidence"`
}

var (
	digits          = regexp.MustCompile(`\d+`)
	inlineCitations = regexp.MustCompile(`\s*[\[(]E\d+(?:,\s*E\d+)*[\])]`)
)

func withoutCitations(text string) string { return inlineCitations.ReplaceAllString(text, "") }

// checked puts a model's claims through Check and makes those that stand safe to show.
func checked(said []statement, evidence []incident.Evidence) ([]incident.Claim, int) {
	var claims []incident.Claim
	for _, s := range first(said, maxClaims) {
		claim := incident.Claim{Text: withoutCitations(s.Text)}
		for _, citations := range append(inlineCitations.FindAllString(s.Text, -1), string(s.Evidence)) {
			for _, n := range digits.FindAllString(citations, 16) {
				id, _ := strconv.Atoi(n) // one too large to read is an id that does not exist
				claim.Evidence = append(claim.Evidence, incident.EvidenceID(id))
			}
		}
		slices.Sort(claim.Evidence)
		claim.Evidence = slices.Compact(claim.Evidence)
		claims = append(claims, claim)
	}
	claims, dropped := Check(claims, evidence)
	for i := range claims {
		claims[i].Text = scrub(claims[i].Text, 160)
	}
	return claims, dropped
}
