package diagnose

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/internal/incident"
	"deputy/tools"
)

var onset = time.Date(2027, 1, 5, 3, 0, 0, 0, time.UTC)

// badDeploy is a case in which cart fails after a deploy, and db is a little slow. E1 and E2 are on cart, E3 is its log, E4 is on db.
func badDeploy() Case {
	deploy := incident.Change{ID: "c1", Service: "cart", Kind: incident.Deploy, Summary: "cart v42", At: onset.Add(-3 * time.Minute)}
	return Case{
		Incident: incident.Incident{ID: 7, Env: "production", Kind: incident.KindAlert, Title: "Cart is failing", Services: []string{"cart"}, Severity: incident.Critical},
		Alerts:   []incident.Alert{{Name: "CartErrors", Service: "cart", Summary: "Cart is failing", Firing: true}},
		Scope:    tools.Scope{Incident: 7, Services: []string{"cart", "db", "mail"}, To: onset.Add(5 * time.Minute)},
		Ranking: incident.Ranking{Onset: onset, Confidence: incident.HighConfidence, Suspects: []incident.Suspect{
			{Service: "cart", Score: 2, Reasons: []incident.Reason{
				{Signal: incident.SignalErrors, Rose: true, Weight: 1, Text: "error rate rose from 0.2% to 27% at 03:00 UTC"},
				{Signal: incident.SignalChange, Weight: 0.9, Change: &deploy, Text: `deploy "cart v42" came 3 min before the onset`},
				{Signal: incident.SignalLog, Rose: true, Weight: 0.8, Text: `new log line, 1,200 times: "nil pointer in PriceRule"`}}},
			{Service: "db", Score: 1.1, Reasons: []incident.Reason{{Signal: incident.SignalCPU, Rose: true, Weight: 1, Text: "cpu rose from 20% to 71% at 03:01 UTC"}}}}},
		Changes: []incident.Change{deploy, {ID: "c2", Service: "mail", Kind: incident.Flag, Summary: "new footer", At: onset.Add(-time.Minute)}},
		Edges:   []incident.Edge{{Caller: "cart", Callee: "db"}},
		Seen:    []string{"cart", "db", "mail"},
		Options: []incident.Option{
			{ID: "A1", Service: "cart", Kind: incident.Restart}, {ID: "A2", Service: "cart", Kind: incident.Rollback},
			{ID: "A3", Service: "cart", Kind: incident.Scale}, {ID: "A4", Service: "db", Kind: incident.Scale},
			{ID: "A5", Service: "cart", Kind: incident.Revert}},
	}
}

func symptomsOnly(c *Case, reasons ...incident.Reason) { c.Ranking.Suspects[0].Reasons = reasons }

func reason(signal incident.Signal, weight float64) incident.Reason {
	return incident.Reason{Signal: signal, Rose: true, Weight: weight, Text: string(signal) + " rose"}
}

func logLine(weight float64, text string) incident.Reason {
	return incident.Reason{Signal: incident.SignalLog, Rose: true, Weight: weight, Text: text}
}

func TestRulesChooseTheFixThatFitsTheCause(t *testing.T) {
	for name, tc := range map[string]struct {
		change          func(*Case)
		service, option string
	}{
		"a deploy is rolled back":           {func(*Case) {}, "cart", "A2"},
		"a flag is reverted":                {func(c *Case) { c.Ranking.Suspects[0].Reasons[1].Change.Kind = incident.Flag }, "cart", "A5"},
		"the change's own undoing is first": {func(c *Case) { c.Options[4].ChangeID = "c1" }, "cart", "A5"},
		"another change's undoing is not":   {func(c *Case) { c.Options[1].ChangeID = "c0" }, "cart", ""},
		"a later change is not blamed":      {func(c *Case) { c.Ranking.Suspects[0].Reasons[1].Change.At = onset.Add(time.Hour) }, "cart", "A1"},
		"a leak is restarted":               {func(c *Case) { symptomsOnly(c, reason(incident.SignalMemory, 1)) }, "cart", "A1"},
		"a leak outweighs a faint change": {func(c *Case) {
			c.Ranking.Suspects[0].Reasons[0].Signal, c.Ranking.Suspects[0].Reasons[1].Weight = incident.SignalMemory, 0.35
		}, "cart", "A1"},
		"an overload is scaled":                           {func(c *Case) { symptomsOnly(c, reason(incident.SignalLatency, 1), reason(incident.SignalBacklog, 0.6)) }, "cart", "A3"},
		"a migration that nobody recorded is rolled back": {func(c *Case) { symptomsOnly(c, logLine(1, "migration 12 failed")) }, "cart", "A2"},
		"a warning of a full pool is scaled": {func(c *Case) {
			symptomsOnly(c, reason(incident.SignalErrors, 1), logLine(0.25, "WARN too many connections"))
		}, "cart", "A3"},
		"a vendor's errors outweigh a faint change": {func(c *Case) {
			c.Ranking.Suspects[0].Reasons[1].Weight, c.Ranking.Suspects[0].Reasons[2] = 0.35, logLine(0.8, "the provider answered 503")
		}, "cart", ""},
		"a vendor's outage has none": {func(c *Case) {
			symptomsOnly(c, reason(incident.SignalErrors, 1), incident.Reason{Signal: incident.SignalLog, Weight: 0.8, Text: "upstream answered 503"})
		}, "cart", ""},
		"a restart is the last resort": {func(c *Case) { symptomsOnly(c, reason(incident.SignalErrors, 1), reason(incident.SignalCPU, 0.1)) }, "cart", "A1"},
		"a finding names its mend": {func(c *Case) {
			symptomsOnly(c, incident.Reason{Text: "bad image", Finding: &incident.Finding{Weight: 1, Mends: []incident.ActionKind{incident.Rollback}}})
		}, "cart", "A2"},
		"a finding that needs a person": {func(c *Case) {
			symptomsOnly(c, incident.Reason{Text: "quota", Finding: &incident.Finding{Weight: 1}}, reason(incident.SignalRestarts, 1))
		}, "cart", ""},
		"a rejected fix gives way to the next suspect's": {func(c *Case) { c.Options[1].Tried = incident.RuledOutHere }, "db", "A4"},
		"but not to a distant one's":                     {func(c *Case) { c.Options[1].Tried, c.Ranking.Suspects[1].Score = incident.RuledOutHere, 0.2 }, "cart", ""},
		"what failed before comes last": {func(c *Case) {
			symptomsOnly(c, reason(incident.SignalMemory, 1), reason(incident.SignalCPU, 0.9))
			c.Options[0].Tried = incident.FailedBefore
		}, "cart", "A3"},
		"what held before comes first": {func(c *Case) {
			symptomsOnly(c, reason(incident.SignalMemory, 1), reason(incident.SignalCPU, 0.9))
			c.Options[2].Tried = incident.HeldBefore
		}, "cart", "A3"},
		"a verdict wins": {func(c *Case) { c.Verdicts = []incident.Verdict{{Service: "db", Cause: "Pool full.", Option: "A4"}} }, "db", "A4"},
		"unless its fix is ruled out": {func(c *Case) {
			c.Verdicts, c.Options[3].Tried = []incident.Verdict{{Service: "db", Option: "A4"}}, incident.RuledOutHere
		}, "cart", "A2"},
		"a note counts": {func(c *Case) {
			c.Context = []incident.Evidence{{ID: 90, Tool: "note", Text: "The DB failed over at 02:00"}}
		}, "db", "A4"},
		"a note that clears does not": {func(c *Case) { c.Context = []incident.Evidence{{ID: 90, Tool: "note", Text: "db looks fine"}} }, "cart", "A2"},
	} {
		t.Run(name, func(t *testing.T) {
			c := badDeploy()
			tc.change(&c)
			d, err := Rules(t.Context(), c, &MemoryLedger{})
			if err != nil || d.Service != tc.service || d.Option != tc.option || d.Suspects[0].Service != tc.service {
				t.Errorf("got %s %q (%v), want %s %q", d.Service, d.Option, err, tc.service, tc.option)
			}
			if len(c.Context) > 0 && !strings.Contains(d.Claims[len(d.Claims)-1].Text, c.Context[0].Text) {
				t.Errorf("the note is missing from %v", d.Claims)
			}
		})
	}
}

type countingLedger struct {
	MemoryLedger
	records int
}

func (l *countingLedger) Record(ctx context.Context, e ...incident.Evidence) ([]incident.Evidence, error) {
	l.records++
	return l.MemoryLedger.Record(ctx, e...)
}

func TestRulesExplainThemselves(t *testing.T) {
	c, ledger := badDeploy(), &countingLedger{}
	c.Ranking.Suspects[0].Reasons[2].Text += " password=canary"
	d, _ := Rules(t.Context(), c, ledger)
	if want := `cart has had more errors and unusual log lines since the deploy "cart v42".`; d.Cause != want || d.Change.ID != "c1" || ledger.records != 1 {
		t.Errorf("cause %q after %d records", d.Cause, ledger.records)
	}
	if want := []string{`The flag change "new footer" on mail: nothing abnormal there`, "mail: nothing abnormal"}; !slices.Equal(d.RuledOut, want) {
		t.Errorf("ruled out %q", d.RuledOut)
	}
	if kept, dropped := Check(d.Claims, ledger.stored); len(kept) != 3 || dropped != 0 {
		t.Errorf("of the rules' own claims, %d stand and %d do not", len(kept), dropped)
	}
	if strings.Contains(d.Claims[2].Text+d.Suspects[0].Reasons[2].Text, "canary") {
		t.Error("a secret is in the diagnosis")
	}
}

func TestACauseWithNoChangeQuotesTheNewLogLine(t *testing.T) {
	c := badDeploy()
	symptomsOnly(&c, reason(incident.SignalErrors, 1), c.Ranking.Suspects[0].Reasons[2])
	if d, _ := Rules(t.Context(), c, &MemoryLedger{}); !strings.Contains(d.Cause, `logging "nil pointer in PriceRule", and no recorded change`) {
		t.Error(d.Cause)
	}
}

func TestAFailedSourceNeverReadsAsNoErrors(t *testing.T) {
	c := badDeploy()
	c.Ranking.Confidence = incident.NoConfidence
	if d, _ := Rules(t.Context(), c, &MemoryLedger{}); !d.Settled || d.Service != "" || d.Option != "" {
		t.Errorf("a false alarm gave %+v", d)
	}
	c.Gaps = []incident.Gap{{Source: "loki", Reason: "HTTP 502"}}
	if d, _ := Rules(t.Context(), c, &MemoryLedger{}); d.Settled || !strings.Contains(d.Cause, "loki could not be seen") {
		t.Errorf("with loki down: %+v", d)
	}
	c.Ranking.Confidence = incident.HighConfidence
	if d, _ := Rules(t.Context(), c, &MemoryLedger{}); len(d.RuledOut) > 0 {
		t.Errorf("with loki down, ruled out %q", d.RuledOut)
	}
	if d, _ := Rules(t.Context(), Case{Incident: c.Incident, Seen: []string{"db"}}, &MemoryLedger{}); d.Settled || len(d.Gaps) != 1 {
		t.Errorf("with no data on the alerting service: %+v", d)
	}
}
