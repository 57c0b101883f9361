package agent_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/pgtest"
	"deputy/policy"
	"deputy/tools"
	"deputy/tools/action"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var owner = policy.Grant{Role: policy.Owner}

// world starts a test that runs beside the others.
func world(t *testing.T, options ...bottest.Option) *bottest.World {
	t.Parallel()
	return bottest.New(t, options...)
}

func rules(r ...policy.Rule) bottest.Option {
	return func(p *bot.Parts) { p.Agent.Policy.Rules = r }
}

var twoPeople = rules(policy.Rule{Name: "two people", When: "true", Quorum: 2})

// withAction adds or replaces an action of checkout. ops gives the call that reaches the shop.
func withAction(name string, build func(ops func() *action.Call) action.Config) bottest.Option {
	return func(p *bot.Parts) {
		services := p.Agent.Environments[0].Services
		endpoint := services["storefront"].Actions["restart"].HTTP.Endpoint
		services["checkout"].Actions[name] = build(func() *action.Call { return &action.Call{Endpoint: endpoint} })
	}
}

// A judge stands in for the shop's verifier, and says what the test sets.
type judge struct {
	tools.Source
	mu     sync.Mutex
	health tools.Health
}

func (j *judge) option(p *bot.Parts) {
	env := p.Agent.Environments[0]
	j.Source, env.Sources = env.Sources[0], []tools.Source{j}
}

func (j *judge) say(state tools.HealthState) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.health = tools.Health{State: state, Detail: "as the test says"}
}

func (j *judge) Suggest(service string) (incident.Criterion, bool) {
	return incident.Criterion{Kind: incident.ByProbe, Service: service}, true
}

func (j *judge) Verifies(incident.CriterionKind) bool { return true }

func (j *judge) Verify(context.Context, incident.Criterion, time.Time, time.Time) (tools.Health, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.health, nil
}

func wantFix(w *bottest.World, id incident.ID, want agent.ProposalState) {
	w.T.Helper()
	if fix := w.View(id).LastFix(); fix == nil || fix.State != want {
		w.T.Fatalf("the proposal is %+v, want %s. The chat:\n%s", fix, want, w.Transcript())
	}
}

func wantIncidents(w *bottest.World, want int) {
	w.T.Helper()
	all, err := w.Agent.Incidents(w.T.Context(), policy.Operator, agent.Filter{})
	if w.Must(err); len(all) != want || len(w.Headlines()) != want {
		w.T.Fatalf("%d incidents and %d threads, want %d:\n%s", len(all), len(w.Headlines()), want, w.Transcript())
	}
}

func countEvents(w *bottest.World, kind incident.EventKind) (n int) {
	w.Must(w.DB.DB.Get(&n, `SELECT count(*) FROM events WHERE kind = $1`, kind))
	return n
}

// approveWhileStopped approves with no replica working, so that the test can act before the step starts.
func approveWhileStopped(w *bottest.World) {
	w.T.Helper()
	w.Stop()
	w.Send(bottest.Pressing("dana", w.Button("Approve"))).Want("Approved")
}

func as(user chat.User, b chat.Button) chat.Request {
	r := bottest.Pressing("", b)
	r.User = user
	return r
}
