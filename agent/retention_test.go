package agent_test

import (
	"strings"
	"testing"
	"time"

	"deputy/bot"
	"deputy/internal/audit"
	"deputy/internal/incident"
	"deputy/internal/rig/bottest"
	"deputy/policy"
)

func TestRetentionDropsOldEvidenceAndKeepsTheChain(t *testing.T) {
	t.Parallel()
	for name, days := range map[string]int{"by default nothing goes": 0, "after thirty days": 30} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := bottest.New(t, func(p *bot.Parts) { p.Agent.Retention.EvidenceDays = days })
			w.Fire(w.Cleared(w.Break()))
			w.Fire(w.Alert("Slow", "catalog"))
			kept := func(id incident.ID) bool {
				_, err := w.Agent.Export(t.Context(), policy.Operator, id, 0)
				return err == nil && !strings.Contains(w.View(id).Evidence[0].Text, "was dropped")
			}
			before := len(w.View(1).Evidence)
			for _, step := range []struct {
				days int
				kept bool
			}{{29, true}, {2, days == 0}} {
				w.Clock.Advance(time.Duration(step.days) * 24 * time.Hour)
				if w.Settle(); kept(1) != step.kept || !kept(2) || len(w.View(1).Evidence) != before {
					t.Fatalf("the resolved one is kept: %v; the open one: %v", kept(1), kept(2))
				}
			}
			if report, err := audit.Verify(t.Context(), w.DB); err != nil || !report.Intact {
				t.Errorf("the chain: %+v, %v", report, err)
			}
		})
	}
}
