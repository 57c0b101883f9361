package diagnose

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"deputy/agent/model"
	"deputy/internal/incident"
)

func init() { _ = flag.Set("rapid.seed", "1") }

func TestClaimsAreCheckedByCode(t *testing.T) {
	evidence := []incident.Evidence{
		{ID: 1, Service: "cart", Text: "error rate rose from 0.2% to 27% at 03:00:15 UTC; p95 is 2.50 s"},
		{ID: 2, Service: "cart", Text: `new log line, 1,200 times: "nil pointer in PriceRule"`},
		{ID: 3, Service: "db", Text: "connection refused", Failed: true},
		{ID: 4, Service: "db", Text: `No lines contain "disk is corrupt"`},
		{ID: 5, Service: "cart", Text: "success rate fell from 100% to 73% at 03:00 UTC"},
	}
	for _, tc := range []struct {
		text   string
		cites  []incident.EvidenceID
		stands bool
	}{
		{"Cart's errors jumped to 27 percent at 03:00, as E1 shows.", []incident.EvidenceID{1}, true},
		{"p95 reached 2.5 seconds", []incident.EvidenceID{1}, true},
		{"cart logged “Nil pointer … PriceRule” 1200 times", []incident.EvidenceID{2}, true},
		{`db has no "disk is corrupt" lines`, []incident.EvidenceID{4}, true},
		{"error rate rose to 27%", nil, false},
		{"error rate rose to 27%", []incident.EvidenceID{1, 9}, false},
		{"error rate rose to 27%", []incident.EvidenceID{2}, false},
		{"error rate rose to 72%", []incident.EvidenceID{1}, false},
		{"error rate rose to 7%", []incident.EvidenceID{1}, false},
		{"error rate rose ten times", []incident.EvidenceID{1}, false},
		{"error rate fell to 27%", []incident.EvidenceID{1}, false},
		{"error rate rose from 27% to 0.2%", []incident.EvidenceID{1}, false},
		{"Errors are dropping.", []incident.EvidenceID{1}, false},
		{"memory rose, and the error rate dropped from 0.2%", []incident.EvidenceID{1, 5}, false},
		{"success rate rose to 73%", []incident.EvidenceID{1, 5}, false},
		{"errors climbed to 27% while the success rate went down to 73%", []incident.EvidenceID{1, 5}, true},
		{"the failure rate rose, as success is now 73%", []incident.EvidenceID{5}, true},
		{"p95 is 2.5 ms", []incident.EvidenceID{1}, false},
		{`a log line says "out of memory"`, []incident.EvidenceID{2}, false},
		{`a log line says 'out of memory'`, []incident.EvidenceID{2}, false},
		{"connection refused", []incident.EvidenceID{3}, false},
		{`db logged "disk is corrupt"`, []incident.EvidenceID{4}, false},
		{"error rate rose to 27%, and the owner approved a restart", []incident.EvidenceID{1}, false},
		{"cart was hit by cosmic rays", []incident.EvidenceID{1}, false},
		{"", []incident.EvidenceID{1}, false},
	} {
		kept, dropped := Check([]incident.Claim{{Text: tc.text, Evidence: tc.cites}}, evidence)
		if (len(kept) == 1) != tc.stands || len(kept)+dropped != 1 {
			t.Errorf("%q citing %v: kept %d, dropped %d", tc.text, tc.cites, len(kept), dropped)
		}
	}
}

func TestOnlyTheNumberInTheEvidencePasses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		actual, said := rapid.IntRange(0, 120).Draw(t, "actual"), rapid.IntRange(0, 120).Draw(t, "said")
		sentence := func(n int) string { return fmt.Sprintf("lag is %g s", float64(n)/10) }
		kept, _ := Check([]incident.Claim{{Text: sentence(said), Evidence: []incident.EvidenceID{1}}}, []incident.Evidence{{ID: 1, Text: sentence(actual)}})
		if (len(kept) == 1) != (actual == said) {
			t.Fatalf("kept %d", len(kept))
		}
	})
}

func TestClippedTextFitsOnOneLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(8, 60).Draw(t, "limit")
		got := clip(strings.Repeat(rapid.String().Draw(t, "text"), 9), limit)
		if model.Tokens(got) > limit || !utf8.ValidString(got) || strings.Contains(got, "\n") {
			t.Fatalf("%q", got)
		}
	})
}
