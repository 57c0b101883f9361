// Package bottest runs the real bot in a test, on real Postgres, with an
// in-memory chat, the simulated shop and a clock that the test controls.
package bottest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/chat"
	"deputy/bot/chat/memory"
	"deputy/fixtures/shop"
	"deputy/internal/incident"
	"deputy/internal/rig/pgtest"
	"deputy/internal/store"
	"deputy/policy"
)

// An Option changes a replica's parts. Environments[0] starts as the shop, and Policy.Config may be edited.
type Option func(*bot.Parts)

// A World is one replica and everything around it. Dana owns everything, Ray
// is a responder, Ada is an admin, and nobody else has a role.
type World struct {
	*bot.Bot
	T     testing.TB
	DB    *store.Store
	URL   string // of the database
	Clock *store.Clock
	Chat  *memory.Chat
	Shop  *shop.Shop
	// Stop ends this replica.
	Stop func()

	ops      string
	hook     *atomic.Pointer[http.HandlerFunc]
	requests *atomic.Int64
	options  []Option
}

// New starts a world. The package needs pgtest.Main.
func New(t testing.TB, options ...Option) *World {
	t.Helper()
	w := &World{T: t, URL: pgtest.URL(t), Clock: new(store.Clock), Chat: memory.New("slack"), options: options,
		hook: new(atomic.Pointer[http.HandlerFunc]), requests: new(atomic.Int64)}
	scenario, err := shop.Load("bad-deploy")
	w.Must(err)
	w.Shop = shop.New(scenario, 1, w.Clock.Now)
	ops := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if hook := w.hook.Load(); hook != nil {
			(*hook)(rw, r)
		} else {
			w.Shop.ServeHTTP(rw, r)
		}
	}))
	t.Cleanup(ops.Close)
	w.ops = ops.URL
	first := w.Replica()
	first.Hire("dana", policy.Grant{Role: policy.Owner})
	first.Hire("ray", policy.Grant{Role: policy.Responder})
	first.Hire("ada", policy.Grant{Role: policy.Admin})
	return first
}

// Replica starts another replica on the same database, chat, shop and clock.
func (w World) Replica(more ...Option) *World {
	w.T.Helper()
	w.DB = pgtest.Store(w.T, w.URL, w.Clock)
	parts := bot.Parts{Chats: []bot.Destination{{Chat: w.Chat, Channel: "incidents"}},
		Agent: agent.Parts{DB: w.DB, Policy: new(policy.Policy), Environments: []*agent.Environment{w.Shop.Environment(w.ops)},
			Config: agent.Config{Verify: agent.Verify{Hold: 30 * time.Second, Timeout: time.Minute}}}}
	for _, option := range slices.Concat(w.options, more) {
		option(&parts)
	}
	var err error
	parts.Agent.Policy, err = policy.New(parts.Agent.Policy.Config)
	w.Must(err)
	w.Bot, err = bot.New(parts)
	w.Must(err)
	w.Stop = pgtest.Run(w.T, w.Run)
	return &w
}

// OnAction puts a handler in front of the shop's actions. It may call Shop.ServeHTTP.
func (w *World) OnAction(h http.HandlerFunc) { w.hook.Store(&h) }

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// User is the chat account of a name.
func User(name string) chat.User {
	return chat.User{Platform: "slack", Workspace: "T1", ID: "U" + strings.ToUpper(name), Name: name}
}

// Actor is User, for the agent's methods.
func Actor(name string) policy.Actor {
	u := User(name)
	return policy.Actor{Identity: policy.Identity{Platform: u.Platform, Workspace: u.Workspace, User: u.ID}}
}

// Hire registers a person with some roles.
func (w *World) Hire(name string, grants ...policy.Grant) {
	w.T.Helper()
	w.Must(w.Agent.People.Add(w.T.Context(), policy.Operator, name, Actor(name).Identity))
	for _, g := range grants {
		w.Must(w.Agent.People.Grant(w.T.Context(), policy.Operator, name, g))
	}
}

// Settle waits until nothing more happens without time passing.
func (w *World) Settle() {
	w.T.Helper()
	w.Must(w.Agent.Settle(w.T.Context()))
}

// Pass lets time go by, in steps short enough for verification to keep watch.
func (w *World) Pass(d time.Duration) {
	w.T.Helper()
	for step := max(d/12, time.Second); d > 0; d -= step {
		w.Clock.Advance(min(step, d))
		w.Settle()
	}
}

// Receive takes in a delivery and settles.
func (w *World) Receive(d incident.Delivery) {
	w.T.Helper()
	w.Must(w.Agent.Receive(w.T.Context(), d))
	w.Settle()
}

// Break breaks the shop, whose alert is returned, and settles. A rollback of checkout then awaits approval.
func (w *World) Break() incident.Alert {
	w.T.Helper()
	d := w.Shop.Break(w.Clock.Now().Add(-4 * time.Minute))
	w.Receive(d)
	return d.Alerts[0]
}

// Alert makes a firing alert that began a minute ago. Labels are pairs.
func (w *World) Alert(name, service string, labels ...string) incident.Alert {
	al := incident.Alert{Source: "alertmanager", Key: fmt.Sprint(name, service, labels), Name: name, Firing: true,
		StartsAt: w.Clock.Now().Add(-time.Minute), Labels: map[string]string{"service": service}}
	for pair := range slices.Chunk(labels, 2) {
		al.Labels[pair[0]] = pair[1]
	}
	return al
}

// Cleared is an alert's end, now.
func (w *World) Cleared(al incident.Alert) incident.Alert {
	al.Firing, al.EndsAt = false, w.Clock.Now()
	return al
}

// Fire receives alerts and settles.
func (w *World) Fire(alerts ...incident.Alert) {
	w.T.Helper()
	w.Receive(incident.Delivery{Alerts: alerts})
}

// View reads an incident.
func (w *World) View(id incident.ID) *agent.View {
	w.T.Helper()
	v, err := w.Agent.Incident(w.T.Context(), policy.Operator, id)
	w.Must(err)
	return v
}

// WantState fails unless an incident is in a state.
func (w *World) WantState(id incident.ID, want incident.State) {
	w.T.Helper()
	if v := w.View(id); v.State != want {
		w.T.Fatalf("%s is %q (%s), want %q. The chat:\n%s", id, v.State, v.Reason, want, w.Transcript())
	}
}

// WantWrites fails unless the shop received exactly these actions.
func (w *World) WantWrites(want ...string) {
	w.T.Helper()
	if got := w.Shop.Writes(); !slices.Equal(got, want) {
		w.T.Fatalf("the shop received %q, want %q", got, want)
	}
}
