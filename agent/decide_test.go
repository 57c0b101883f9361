package agent_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/chat"
	"deputy/bot/chat/memory"
	"deputy/internal/incident"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/pgtest"
	"deputy/policy"
	"deputy/tools/action"
)

var userDana = bottest.User("dana")

func TestNoChangeWithoutAStoredApprovalOfThatExactProposal(t *testing.T) {
	w := world(t, twoPeople)
	w.Hire("eve", owner)
	w.Break()
	old := w.Button("Approve")
	w.Click("dana", "Approve").Want("still needs an owner of checkout")
	w.Command("ray", "propose INC-1 checkout restart")
	w.Do(bottest.Pressing("eve", old)).Want("superseded")
	w.Click("eve", "Approve").Want("still needs") // the revision began with no approvals
	w.WantWrites()
	if _, err := w.DB.DB.Exec(`UPDATE proposals SET terms = '{}'`); err == nil {
		t.Error("a proposal's terms were changed")
	}
	w.Click("dana", "Approve")
	w.WantWrites("checkout restart")
}

func TestAPlanTooLargeToShowIsRefused(t *testing.T) {
	w := world(t, withAction("say", func(ops func() *action.Call) action.Config {
		return action.Config{HTTP: ops(), Params: map[string]action.Param{"text": {Pattern: ".*"}}}
	}))
	w.Break()
	w.Command("ray", "propose 1 checkout say text="+strings.Repeat("é", agent.MaxPlanText)).Want("cannot show whole")
	w.Command("ray", "propose 1 checkout say text="+strings.Repeat("é", agent.MaxPlanText-100))
	for _, m := range w.Chat.Messages() {
		if m.Card.WholeSize() > chat.MaxWhole {
			t.Errorf("a card has %d characters that cannot be cut", m.Card.WholeSize())
		}
	}
	if id := w.Button("Approve").ID; len(id) > 30 {
		t.Errorf("the button carries %q", id)
	}
}

func TestIdentityIsPlatformWorkspaceAndUserID(t *testing.T) {
	w := world(t)
	w.Break()
	for _, impostor := range []chat.User{
		{Platform: "slack", Workspace: "T2", ID: userDana.ID}, {Platform: "discord", Workspace: "T1", ID: userDana.ID},
		{Platform: "slack", Workspace: "T1", ID: "UOTHER", Name: "dana"}, {},
	} {
		w.Do(as(impostor, w.Button("Approve"))).Want("You cannot decide this", "Who can approve: dana")
	}
	w.WantWrites()
	if n := countEvents(w, incident.EventRefused); n != 4 {
		t.Errorf("%d refusals were logged", n)
	}
}

func TestRolesAreReadFromPostgresAtTheClick(t *testing.T) {
	w := world(t)
	w.Hire("pat", policy.Grant{Role: policy.Owner, Service: "payments"}, policy.Grant{Role: policy.Owner, Env: "staging"})
	w.Break()
	for _, name := range []string{"pat", "ray", "ada", "stranger"} {
		w.Click(name, "Approve").Want("You cannot decide this")
		w.Click(name, "Reject").Want("You cannot decide this")
	}
	restore := pgtest.Cut(t, w.DB)
	w.Send(bottest.Pressing("dana", w.Button("Approve"))).Want("does not count")
	restore()
	w = w.Replica()
	wantFix(w, 1, agent.Pending)
	w.Command("ada", "roles grant pat owner service=Checkout env=prod")
	w.Click("pat", "Approve")
	w.WantWrites("checkout rollback")
}

func TestRacingClicksMakeOneTransition(t *testing.T) {
	for name, race := range map[string]struct {
		label string
		skip  time.Duration
	}{"approve": {"Approve", 0}, "reject": {"Reject", 0}, "expiry": {"Approve", 30 * time.Minute}} {
		t.Run(name, func(t *testing.T) {
			a := world(t)
			b := a.Replica()
			a.Hire("eve", owner)
			a.Break()
			approve, other := a.Button("Approve"), a.Button(race.label)
			var wg sync.WaitGroup
			for range 4 {
				wg.Go(func() { a.Send(bottest.Pressing("dana", approve)) })
				wg.Go(func() { b.Send(bottest.Pressing("eve", other)) })
			}
			time.AfterFunc(time.Millisecond, func() { a.Clock.Advance(race.skip) })
			wg.Wait()
			a.Pass(time.Second)
			var moves []string
			a.Must(a.DB.DB.Select(&moves, `SELECT data->>'state' FROM events WHERE data->>'proposal' = $1 AND data->>'state' IN ('approved', 'rejected', 'expired')`, approve.ID))
			if writes := len(a.Shop.Writes()); len(moves) != 1 || writes > 1 || writes == 1 && moves[0] != "approved" {
				t.Errorf("transitions %v and %d writes", moves, writes)
			}
		})
	}
}

func TestAStaleButtonHasNoPower(t *testing.T) {
	for want, stale := range map[string]func(*bottest.World){
		"expired":        func(w *bottest.World) { w.Stop(); w.Clock.Advance(31 * time.Minute) },
		"added a note":   func(w *bottest.World) { w.Mention("ray", 1, "The database failed over at 02:00") },
		"resolved first": func(w *bottest.World) { w.Command("ray", "resolve 1") },
	} {
		t.Run(want, func(t *testing.T) {
			w := world(t)
			w.Break()
			approve := w.Button("Approve")
			w.Chat.Fail(memory.Failure{Op: memory.Edit, Err: &chat.Limited{After: time.Hour}, Times: -1})
			stale(w)
			w.Send(bottest.Pressing("dana", approve)).Want(want)
			w.Replica().Settle()
			w.WantWrites()
		})
	}
}

func TestQuorumCountsPeople(t *testing.T) {
	w := world(t, twoPeople)
	w.Hire("eve", owner)
	w.Hire("fay", owner)
	w.Must(w.Agent.People.Add(t.Context(), policy.Operator, "dana", policy.Identity{Platform: "discord", User: "42"}))
	w.Break()
	w.Command("fay", "propose 1 checkout rollback")
	w.Click("fay", "Approve").Want("someone else must approve", "dana, eve")
	w.Click("dana", "Approve")
	w.Do(as(chat.User{Platform: "discord", ID: "42"}, w.Button("Approve"))).Want("already counted")
	if _, err := w.Agent.Approve(t.Context(), policy.Operator, w.Button("Approve").ID); incident.CodeOf(err) != incident.CodeForbidden {
		t.Errorf("the operator's approval gave %v", err)
	}
	w.WantWrites()
	w.Click("eve", "Approve")
	w.WantWrites("checkout rollback")
}

func TestATeamOfOneCanApproveItsOwnRequest(t *testing.T) {
	w := world(t, func(p *bot.Parts) { p.Agent.Policy.SelfApproval = true })
	w.Break()
	w.Command("dana", "propose 1 checkout restart")
	w.Click("dana", "Approve")
	w.WantWrites("checkout restart")
}

func TestPolicyCanDemandARoleOrForbidAnAction(t *testing.T) {
	w := world(t, rules(
		policy.Rule{Name: "security signs rollbacks", When: `kind == "rollback"`, Roles: []string{"Security"}},
		policy.Rule{Name: "never restart checkout", When: `service == "checkout" && action == "restart"`, Deny: true},
		policy.Rule{Name: "small only", When: `service == "payments" && int(args.replicas) > 5`, Deny: true}))
	w.Hire("sec", policy.Grant{Role: "security"})
	w.Break()
	w.Command("ray", "propose 1 checkout restart").Want("Policy forbids checkout restart: never restart checkout")
	w.Command("ray", "propose 1 payments restart").Want("could not judge", "denied")
	w.Click("sec", "Approve").Want("still needs an owner")
	w.WantWrites()
	w.Click("dana", "Approve")
	w.WantWrites("checkout rollback")
}

func TestReadOnlyAndFreezeStopEveryWrite(t *testing.T) {
	w := world(t)
	w.Break()
	w.Command("dana", "freeze").Want("Only an admin")
	w.Command("ada", "freeze end of quarter")
	w.Click("dana", "Approve").Want("frozen by ada (end of quarter)")
	w.Command("ada", "unfreeze")
	w.Stop()
	w = w.Replica(func(p *bot.Parts) { p.Agent.Policy.ReadOnly = true })
	w.Click("dana", "Approve").Want("read-only")
	w.Mention("ray", 1, "It began with the deploy")
	w.WantChat("Deputy is read-only. It would propose: checkout rollback")
	w.WantWrites()
}

func TestAProposalMentionsOnlyThoseWhoCanApprove(t *testing.T) {
	w := world(t)
	w.Hire("pat", policy.Grant{Role: policy.Owner, Service: "payments"})
	w.Break()
	var pinged []string
	for _, m := range w.Chat.Messages() {
		for _, block := range m.Card.Blocks {
			for _, span := range slices.Concat(block.Lines...) {
				if span.Mention != "" {
					pinged = append(pinged, span.Mention)
				}
			}
		}
	}
	if !slices.Equal(pinged, []string{userDana.ID}) {
		t.Errorf("mentioned %v", pinged)
	}
}

func TestRejectOffersTheNextCandidate(t *testing.T) {
	w := world(t, withAction("redeploy", func(ops func() *action.Call) action.Config {
		return action.Config{Kind: incident.Rollback, HTTP: ops()}
	}))
	w.Break()
	w.WantChat("Approve checkout redeploy")
	reply := w.Click("dana", "Reject")
	w.Submit("dana", w.Do(bottest.Pressing("dana", reply.Card.Buttons[0])).Form, map[string]string{"text": "too slow"})
	w.WantChat("Reason: too slow", "Approve checkout rollback")
	w.Click("dana", "Reject")
	w.WantState(1, incident.NeedsPerson)
	w.WantWrites()
}

func TestTwoReplicasHandleOneInteractionOnce(t *testing.T) {
	a := world(t)
	b := a.Replica()
	r := chat.Request{ID: "envelope-1", Kind: chat.Command, User: userDana, Text: "open checkout feels slow"}
	var wg sync.WaitGroup
	wg.Go(func() { a.Send(r) })
	wg.Go(func() { b.Send(r) })
	wg.Wait()
	a.Do(r)
	wantIncidents(a, 1)
}

func TestAnAliasNeitherVoidsARoleNorEscapesARule(t *testing.T) {
	w := world(t, func(p *bot.Parts) {
		env := p.Agent.Environments[0]
		checkout := env.Services["checkout"]
		checkout.Aliases, env.Aliases = []string{"till"}, []string{"live"}
		env.Services["checkout"] = checkout
	})
	w.Hire("pat", policy.Grant{Role: policy.Owner, Service: "Till", Env: "live"})
	w.Command("ada", "roles grant ray owner service=checkout,payments").Want("one service")
	w.Break()
	w.Click("pat", "Approve")
	w.WantWrites("checkout rollback")
	for when, want := range map[string]string{
		`env == "prod"`: `write "production"`, `"live" != env`: `write "production"`, `service in ["payments", "till"]`: `write "checkout"`,
		`env == "staging" && service == "unlisted"`: "",
	} {
		p, err := policy.New(policy.Config{Rules: []policy.Rule{{Name: "x", When: when, Deny: true}}})
		w.Must(err)
		if err := p.CheckSpelling(w.Agent.People.Spell); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", when, err, want)
		}
	}
}
