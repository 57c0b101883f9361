package agent_test

import (
	"net/http"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/internal/incident"
	"deputy/internal/rig/bottest"
	"deputy/policy"
	"deputy/tools"
	"deputy/tools/action"
)

func TestCheckedAgainBeforeEachStep(t *testing.T) {
	for want, meanwhile := range map[string]func(*bottest.World) bottest.Option{
		"now lacks an owner": func(w *bottest.World) bottest.Option {
			w.Must(w.Agent.People.Revoke(w.T.Context(), policy.Operator, "dana", owner))
			return rules()
		},
		"frozen by": func(w *bottest.World) bottest.Option {
			w.Must(policy.Freeze(w.T.Context(), w.DB, policy.Operator, "", ""))
			return rules()
		},
		"approval is 11 min old": func(w *bottest.World) bottest.Option { w.Clock.Advance(11 * time.Minute); return rules() },
		"resolved first": func(w *bottest.World) bottest.Option {
			_, err := w.Agent.Resolve(w.T.Context(), bottest.Actor("ray"), 1, "")
			w.Must(err)
			return rules()
		},
		"Policy forbids": func(*bottest.World) bottest.Option { return rules(policy.Rule{Name: "no", When: "true", Deny: true}) },
		"configuration was edited": func(*bottest.World) bottest.Option {
			return withAction("rollback", func(ops func() *action.Call) action.Config { return action.Config{HTTP: ops()} })
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := world(t)
			w.Break()
			approveWhileStopped(w)
			w = w.Replica(meanwhile(w))
			w.Settle()
			w.WantChat(want)
			w.WantWrites()
		})
	}
}

func hangUp(rw http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(rw).Hijack(); err == nil {
		conn.Close()
	}
}

func TestAtMostOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		answer func(http.ResponseWriter)
		want   agent.ProposalState
	}{
		"the target applies the write and hangs up": {hangUp, agent.Unknown},
		"a proxy answers 502":                       {func(rw http.ResponseWriter) { rw.WriteHeader(http.StatusBadGateway) }, agent.Unknown},
		"it redirects": {func(rw http.ResponseWriter) {
			rw.Header().Set("Location", "/again")
			rw.WriteHeader(http.StatusTemporaryRedirect)
		}, agent.Unknown},
		"it refuses": {func(rw http.ResponseWriter) { rw.WriteHeader(http.StatusTooManyRequests) }, agent.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			w.OnAction(func(rw http.ResponseWriter, r *http.Request) { w.Shop.ServeHTTP(rw, r); tc.answer(rw) })
			w.Break()
			w.Click("dana", "Approve")
			w.Pass(time.Hour)
			wantFix(w, 1, tc.want)
			w.WantState(1, incident.NeedsPerson)
			w.WantWrites("checkout rollback")
		})
	}
}

func TestAWriteThatShowsAtTheTargetCountsAsDone(t *testing.T) {
	w := world(t, withAction("rollback", func(ops func() *action.Call) action.Config {
		return action.Config{HTTP: ops(), Applied: ops()}
	}))
	w.OnAction(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.Shop.ServeHTTP(rw, r)
			hangUp(rw)
		}
	})
	w.Break()
	w.Click("dana", "Approve")
	w.Pass(time.Minute)
	wantFix(w, 1, agent.Recovered)
	w.WantWrites("checkout rollback")
}

func TestAPlanStopsAtItsFirstFailure(t *testing.T) {
	w := world(t, withAction("recover", func(func() *action.Call) action.Config {
		return action.Config{Steps: []string{"orders-db scale", "inventory restart", "checkout restart"}}
	}))
	w.OnAction(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ops/inventory/restart" {
			http.Error(rw, "locked", http.StatusConflict)
		} else {
			w.Shop.ServeHTTP(rw, r)
		}
	})
	w.Break()
	w.Command("ray", "propose 1 checkout recover")
	w.Click("dana", "Approve")
	w.WantChat("inventory restart failed", "409 locked")
	w.WantWrites("orders-db scale")
}

func TestTheTargetIsAsItWasApproved(t *testing.T) {
	w := world(t)
	w.Break()
	set := func(id, old, value string) {
		w.Receive(incident.Delivery{Changes: []incident.Change{{ID: id, Service: "checkout", Kind: incident.Flag, Key: "tax", Old: old, New: value}}})
	}
	set("1", "10", "60")
	w.Command("ray", "propose 1 checkout revert key=tax")
	w.WantChat("checkout revert key=tax value=10", "checkout undo revert key=tax value=60")
	set("2", "60", "20")
	w.Click("dana", "Approve")
	w.WantChat("tax was set again")
	w.WantWrites()
	w.WantState(1, incident.Awaiting) // proposed afresh
}

func TestOneChangePerTargetAtATime(t *testing.T) {
	w := world(t)
	w.Break()
	first := w.Button("Approve")
	w.Command("ray", "open checkout is odd")
	w.Command("ray", "propose 2 checkout restart")
	second := w.Button("Approve")
	w.Do(as(userDana, first))
	w.Do(as(userDana, second)).Want("checkout rollback is under way in INC-1")
	w.Pass(time.Minute)
	w.Do(as(userDana, second)).Want("rests for 4 min more")
	w.Pass(5 * time.Minute)
	w.Do(as(userDana, second))
	w.WantWrites("checkout rollback", "checkout restart")
}

func TestTwoApprovalsForOneTargetStartOneChange(t *testing.T) {
	w := world(t)
	w.Break()
	first := w.Button("Approve")
	w.Command("ray", "open checkout is odd")
	w.Command("ray", "propose 2 checkout restart")
	approveWhileStopped(w)
	w.Send(as(userDana, first)).Want("Approved")
	w.Replica().Settle()
	if writes := w.Shop.Writes(); len(writes) != 1 {
		t.Errorf("the shop received %q", writes)
	}
}

var undoable = withAction("restart", func(ops func() *action.Call) action.Config {
	undo := ops()
	undo.Body = map[string]any{"service": "{service}", "action": "undo"}
	return action.Config{HTTP: ops(), Undo: undo}
})

func TestUndoIsAnActionToo(t *testing.T) {
	w := world(t, undoable)
	w.Break()
	w.Command("ray", "propose 1 checkout restart")
	w.WantChat("Undo, if it does not help checkout undo restart")
	w.Click("dana", "Approve")
	w.Pass(2 * time.Minute)
	w.WantWrites("checkout restart", "checkout undo")
	w.WantChat("did not help", "Owners: dana")
	wantFix(w, 1, agent.Undone)

	w.Click("ray", "Investigate again") // another fix for the same incident needs no cooldown
	w.Click("dana", "Approve")
	w.Pass(time.Minute)
	wantFix(w, 1, agent.Recovered)
}

func TestAnUndoDoesNotRunOnYesterdaysApproval(t *testing.T) {
	w := world(t, undoable)
	w.Break()
	w.Command("ray", "propose 1 checkout restart")
	w.Click("dana", "Approve")
	w.Stop()
	w.Clock.Advance(24 * time.Hour)
	w = w.Replica()
	w.Pass(2 * time.Minute)
	w.WantWrites("checkout restart")
	w.WantChat("its undo stopped", "The approval is")
}

func TestAnUndoLeavesAValueThatSomeoneSetMeanwhile(t *testing.T) {
	for value, want := range map[string]agent.ProposalState{"10": agent.Undone, "20": agent.Withdrawn} {
		t.Run(value, func(t *testing.T) {
			w := world(t)
			w.Break()
			flag := incident.Change{ID: "1", Service: "checkout", Kind: incident.Flag, Key: "tax", Old: "10", New: "60"}
			w.Receive(incident.Delivery{Changes: []incident.Change{flag}})
			w.Command("ray", "propose 1 checkout revert key=tax")
			w.Click("dana", "Approve")
			flag.ID, flag.Old, flag.New = "2", "60", value
			w.Receive(incident.Delivery{Changes: []incident.Change{flag}})
			w.Pass(2 * time.Minute)
			wantFix(w, 1, want)
		})
	}
}

func TestVerificationIsIndependent(t *testing.T) {
	j := new(judge)
	w := world(t, j.option, undoable)
	al := w.Break()
	w.Command("ray", "propose 1 checkout restart")
	j.say(tools.Healthy)
	w.Click("dana", "Approve")
	w.Fire(w.Cleared(al)) // once an action starts, only verification may say so
	w.Pass(20 * time.Second)
	j.say(tools.Sick) // a relapse
	w.Pass(10 * time.Second)
	j.say(tools.Healthy)
	w.Pass(20 * time.Second)
	w.WantState(1, incident.Verifying)

	j.say(tools.Unknown) // missing data is not recovery, and triggers no undo
	w.Pass(time.Minute)
	wantFix(w, 1, agent.Unverified)
	w.WantWrites("checkout restart")
	w.Click("stranger", "It recovered").Want("no role")
	w.Click("ray", "It recovered")
	w.WantChat("ray confirmed that the service recovered")
}

func TestWithNoCriterionTheCardSaysSoBeforeApproval(t *testing.T) {
	w := world(t, func(p *bot.Parts) {
		env := p.Agent.Environments[0]
		env.Sources = []tools.Source{struct{ tools.Source }{env.Sources[0]}}
	})
	w.Break()
	w.WantChat("Deputy cannot verify it")
	w.Click("dana", "Approve")
	w.Pass(time.Hour)
	w.WantState(1, incident.NeedsPerson)
	w.WantNoChat("recovered after")
}
