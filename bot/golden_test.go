package bot

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/bot/discord"
	"deputy/bot/slack"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
	"deputy/tools/action"
)

var update = flag.Bool("update", false, "rewrite the golden files")

type named struct {
	name string
	card chat.Card
}

func goldenView(at time.Time) *agent.View {
	change := incident.Change{Service: "checkout", Kind: incident.Flag, Key: "tax.rollout", Old: "10", New: "60", Author: "sam", At: at.Add(-2 * time.Minute)}
	step := incident.Step{Service: "checkout", Name: "revert", Kind: incident.Revert, Target: "POST https://ops.example.com/flags", Args: map[string]string{"key": "tax.rollout", "value": "10"}}
	undo := step
	undo.Undoing, undo.Args = true, map[string]string{"key": "tax.rollout", "value": "60"}
	return &agent.View{
		Incident: incident.Incident{ID: 42, Env: "production", Kind: incident.KindAlert, Title: "Checkout is slow <!channel> @everyone", Services: []string{"checkout"},
			Severity: incident.Critical, State: incident.Awaiting, StartedAt: at, OpenedAt: at},
		Alerts: []incident.Alert{{Name: "CheckoutLatency", Service: "checkout", Description: "p95 is over 2 s"}}, AlertCount: 1, Firing: 1,
		Evidence: []incident.Evidence{{ID: 1, Tool: "metric_probe", Service: "checkout", Text: "p95 latency rose from 180 ms to 2.5 s", At: at,
			Origin: incident.Origin{Source: "prometheus", Query: "latency_p95", Link: "https://prometheus.example.com/graph"}}},
		Looks: []agent.Look{{Number: 1, At: at.Add(time.Minute), Diagnosis: incident.Diagnosis{Service: "checkout", Cause: "The tax flag overloads the cache.",
			Confidence: incident.HighConfidence, Change: &change, Model: "qwen-plus", Dropped: 1, RuledOut: []string{"payments: nothing abnormal"},
			Claims: []incident.Claim{{Text: "Latency is 2.5 s.", Evidence: []incident.EvidenceID{1}}}, Gaps: []incident.Gap{{Source: "loki", Reason: "HTTP 503"}},
			Objections: []incident.Objection{{Role: "skeptic", Text: "The logs could not be read."}}}}},
		Proposals: []*agent.Proposal{{ID: "p1", State: agent.Pending, CreatedAt: at, ExpiresAt: at.Add(30 * time.Minute), Terms: agent.Terms{DryRun: "accepted",
			Facts: policy.Facts{Env: "production", Confidence: incident.HighConfidence, Plan: incident.Plan{Steps: []incident.Step{step}, Undo: []incident.Step{undo},
				Criteria: []incident.Criterion{{Kind: incident.ByPromQL, Query: "latency_p95 < 0.5"}}}},
			Needs: policy.Requirements{Quorum: 1, Risk: policy.Risk{Score: 15, Reasons: []string{"production"}}}}}},
		People: []policy.Person{{ID: 1, Name: "dana", Grants: []policy.Grant{{Role: policy.Owner}},
			Identities: []policy.Identity{{Platform: "slack", User: "U01DANA"}, {Platform: "discord", User: "1100000000000000002"}}}},
	}
}

func everyCard(t *testing.T, platform string) (cards []named) {
	rules, _ := policy.New(policy.Config{})
	b := &Bot{Config: Config{Command: "incident"}, db: &store.Store{Clock: new(store.Clock)}}
	b.Agent = &agent.Agent{Zone: time.UTC, Parts: agent.Parts{DB: b.db, Policy: rules, Config: agent.Config{PublicURL: "https://deputy.example.com", Verify: agent.Verify{Hold: 2 * time.Minute}}}}
	b.commands = b.commandTable()
	at := time.Date(2027, 1, 5, 3, 0, 0, 0, time.UTC)
	v := goldenView(at)
	p, pr := b.painter(v, platform), v.Proposals[0]
	p.now = at.Add(7 * time.Minute)
	add := func(name string, card chat.Card) { cards = append(cards, named{name, card}) }
	event := func(kind incident.EventKind, text string, data any) {
		encoded, _ := json.Marshal(data)
		v.Events = append(v.Events, incident.Event{ID: int64(len(v.Events) + 1), Kind: kind, Actor: "dana", Text: text, Data: encoded})
		for _, m := range p.messagesOf(v.Events[len(v.Events)-1]) {
			add("event: "+string(kind), m.card)
		}
	}
	help, _ := b.help(t.Context(), nil, 0, "")
	add("help", *help.Card)
	add("picker", *b.actionMenu(42, []action.Offer{{Service: "checkout", Name: "restart"}}).Card)
	add("diagnosis", p.diagnosis(v.Looks[0], true))
	add("earlier diagnosis", p.diagnosis(v.Looks[0], false))
	add("unknown cause", p.diagnosis(agent.Look{Number: 2, Diagnosis: incident.Diagnosis{Cause: "Unknown.", Gaps: v.Looks[0].Diagnosis.Gaps}}, true))
	add("evidence", p.evidence())
	add("proposal: pending", p.proposal(pr))
	event(incident.EventReminded, "It has waited 5 min.", agent.ProposalEvent{Proposal: "p1"})
	for _, v.State = range []incident.State{incident.Investigating, incident.Awaiting, incident.Acting, incident.Verifying, incident.NeedsPerson} {
		pr.Decisions, v.Reason = []agent.Decision{{Person: "dana", Approve: true, At: at.Add(3 * time.Minute)}}, "The reason."
		add("headline: "+string(v.State), p.headline())
	}
	for _, pr.State = range []agent.ProposalState{agent.Approved, agent.Running, agent.Verifying, agent.Undoing, agent.Rejected, agent.Expired, agent.Superseded,
		agent.Withdrawn, agent.Failed, agent.Unknown, agent.Unverified, agent.Unhelpful, agent.Undone, agent.Published, agent.Recovered} {
		pr.Detail = "The detail."
		add("proposal: "+string(pr.State), p.proposal(pr))
	}
	event(incident.EventEscalated, "The fix did not help.", agent.Escalation{Call: true})
	event(incident.EventAnswer, "", agent.Reply{Asked: "How slow?", Answer: incident.Answer{Claims: v.Looks[0].Diagnosis.Claims, Model: "qwen-plus"}})
	for _, kind := range []incident.EventKind{incident.EventReopened, incident.EventUpdate, incident.EventNote, incident.EventNotice} {
		event(kind, "Some text.", nil)
	}
	v.State, v.Outcome, v.ResolvedAt = incident.Resolved, incident.Closed, p.now
	event(incident.EventResolved, "dana resolved it.", agent.Resolution{Outcome: v.Outcome, Lasted: 7 * time.Minute})
	add("headline: resolved", p.headline())
	v.Outcome = incident.Recovered
	add("headline: recovered", p.headline())
	return cards
}

func TestEveryCardOnBothPlatforms(t *testing.T) {
	for platform, render := range map[string]func(chat.Card) ([]byte, error){"slack": slack.Render, "discord": discord.Render} {
		var got bytes.Buffer
		for _, c := range everyCard(t, platform) {
			rendered, err := render(c.card)
			if fmt.Fprintf(&got, "# %s\n", c.name); err != nil || json.Compact(&got, rendered) != nil {
				t.Fatal(c.name, err)
			}
			got.WriteString("\n")
		}
		path := "testdata/" + platform + ".golden"
		if *update {
			if err := os.WriteFile(path, got.Bytes(), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if want, _ := os.ReadFile(path); !bytes.Equal(got.Bytes(), want) {
			t.Errorf("the cards differ from %s; run go test ./bot -run EveryCard -update and read the diff", path)
		}
	}
}
