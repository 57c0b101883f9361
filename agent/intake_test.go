package agent_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/internal/incident"
	"deputy/internal/rig/pgtest"
)

func TestCommitThenAcknowledge(t *testing.T) {
	w := world(t)
	w.Stop()
	d := incident.Delivery{Alerts: []incident.Alert{w.Alert("CartErrors", "cart")}}
	restore := pgtest.Cut(t, w.DB)
	if w.Agent.Receive(t.Context(), d) == nil {
		t.Fatal("a delivery was acknowledged with Postgres down")
	}
	restore()
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			for w.Agent.Receive(t.Context(), incident.Delivery{Alerts: []incident.Alert{d.Alerts[0]}}) != nil && t.Context().Err() == nil {
				time.Sleep(time.Millisecond) // as a sender would, past connections that the cut left dead
			}
		})
	}
	wg.Wait()

	heir := w.Replica()
	heir.Settle()
	wantIncidents(heir, 1)
	if looks := len(heir.View(1).Looks); looks != 1 {
		t.Errorf("%d investigations", looks)
	}
}

func TestOneIncidentPerOutageAndEnvironment(t *testing.T) {
	a := world(t)
	b := a.Replica()
	first := a.Alert("CartErrors", "cart")
	first.StartsAt = time.Date(2027, 1, 5, 3, 0, 0, 123456789, time.UTC)
	ended := first
	ended.Firing, ended.EndsAt = false, first.StartsAt.Add(4*time.Minute)
	second := first
	second.StartsAt = first.StartsAt.Add(20 * time.Minute)

	a.Fire(first)
	b.Fire(first, first)
	a.Fire(ended)
	b.Fire(first) // late
	wantIncidents(a, 1)
	a.WantState(1, incident.Resolved)
	if looks := len(a.View(1).Looks); looks != 1 {
		t.Errorf("%d diagnoses", looks)
	}

	b.Fire(second)
	a.Fire(ended) // late
	a.Fire(a.Alert("CartErrors", "cart", "env", "staging"))
	wantIncidents(a, 3)
	if v := a.View(2); !v.Open() || v.Firing != 1 {
		t.Errorf("a late resolve closed the newer firing: %+v", v.Incident)
	}
}

func TestAResolveThatOvertakesItsFiringOpensNothing(t *testing.T) {
	w := world(t)
	al := w.Alert("CartErrors", "cart")
	w.Fire(w.Cleared(al))
	w.Fire(al)
	wantIncidents(w, 0)
}

func TestAStagingAlertNeverOffersAProductionAction(t *testing.T) {
	w := world(t, func(p *bot.Parts) {
		p.Agent.Environments = append(p.Agent.Environments, &agent.Environment{Name: "staging", Sources: p.Agent.Environments[0].Sources})
	})
	d := w.Shop.Break(w.Clock.Now().Add(-4 * time.Minute))
	d.Alerts[0].Labels["Environment"] = "Staging"
	paged := incident.Alert{Name: "[FIRING:1] Slow checkout staging", Firing: true, Page: &incident.Page{ID: "Q1"}, Labels: map[string]string{"service": "checkout"}}
	d.Alerts = append(d.Alerts, paged, w.Alert("Slow", "checkout", "env", "qa"))
	w.Receive(d)
	w.WantChat("Diagnosis: checkout", `The environment "qa" is not in Deputy's configuration`)
	w.WantNoChat("Approve", "production")
	w.Command("dana", "propose 1 checkout rollback").Want("allows no actions on checkout")
}

func TestAlertsThatOpenNothing(t *testing.T) {
	w := world(t, func(p *bot.Parts) { p.Agent.Intake.Ignore = []string{`alertname=~"Test.*", team = qa`} })
	w.Fire(w.Alert("Watchdog", "a"), w.Alert("InfoInhibitor", "b"), w.Alert("Chatty", "c", "severity", "Info"), w.Alert("TestAlert", "d", "team", "qa"))
	wantIncidents(w, 0)
	w.Fire(w.Alert("TestAlert", "d", "team", "web"))
	wantIncidents(w, 1)
}

func TestAnAlertThatFiredBeforeCanBeIgnored(t *testing.T) {
	w := world(t)
	al := w.Alert("Noisy", "cart")
	w.Fire(al)
	w.Stop()
	w = w.Replica(func(p *bot.Parts) { p.Agent.Intake.Ignore = []string{"alertname=Noisy"} })
	w.Fire(w.Cleared(al))
	w.WantState(1, incident.Resolved)
	w.Pass(time.Hour)
	w.Fire(w.Alert("Noisy", "cart"))
	wantIncidents(w, 1)
}

func TestALateResolveFromPagerDutyLeavesAReopenedPageOpen(t *testing.T) {
	w := world(t)
	page := incident.Alert{Source: "pagerduty", Name: "Cart is down", Firing: true, StartsAt: w.Clock.Now().Add(-time.Hour), Page: &incident.Page{ID: "Q1"}}
	reopened, resolved := page, page
	reopened.StartsAt = w.Clock.Now().Add(-time.Minute)
	resolved.Firing, resolved.StartsAt, resolved.EndsAt = false, time.Time{}, w.Clock.Now().Add(-2*time.Minute)
	w.Fire(page, reopened, resolved)
	w.WantState(1, incident.NeedsPerson)
	w.Fire(w.Cleared(resolved))
	w.WantState(1, incident.Resolved)
}

func TestTheEnvironmentIsNeitherMissedNorImagined(t *testing.T) {
	w := world(t, func(p *bot.Parts) {
		p.Agent.Intake.EnvLabels, p.Agent.Environments = []string{"cluster"}, append(p.Agent.Environments, &agent.Environment{Name: "dev"})
	})
	plain := w.Alert("Slow", "checkout", "env", "dev")
	plain.Source = "alert"
	w.Fire(plain, incident.Alert{Name: "/dev/sda1 is full", Firing: true, Page: &incident.Page{ID: "Q1"}})
	if got := w.View(1).Env + " " + w.View(2).Env; got != "dev production" {
		t.Errorf("they are in %s", got)
	}
}

func TestClearedAlertsResolveAndRetireTheButtons(t *testing.T) {
	w := world(t)
	al := w.Break()
	approve := w.Button("Approve")
	w.Receive(incident.Delivery{Alerts: []incident.Alert{w.Cleared(al)}, Omitted: 3})
	w.WantState(1, incident.Awaiting)
	w.Fire(w.Cleared(al))
	w.WantChat("cleared by themselves", "What fixed it?")
	w.WantNoChat("[ Approve ]")
	w.Do(as(userDana, approve)).Want("superseded")
	w.WantWrites()
}

func TestTheSameAlertDirectlyAndThroughPagerDutyIsOneIncident(t *testing.T) {
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			w := world(t)
			alerts := []incident.Alert{w.Alert("CartErrors", "cart"), {Name: "[FIRING:1] CartErrors cart", Firing: true,
				Page: &incident.Page{ID: "Q1"}, Labels: map[string]string{"service": "Web team"}}}
			w.Fire(alerts[order[0]])
			w.Fire(alerts[order[1]])
			wantIncidents(w, 1)
		})
	}
}

func TestAStormIsOneThreadAndOneInvestigation(t *testing.T) {
	w := world(t)
	w.Shop.Break(w.Clock.Now().Add(-4 * time.Minute))
	for i := range 30 {
		var d incident.Delivery
		for j := range 10 {
			service := []string{"storefront", "checkout", "inventory"}[(i+j)%3]
			d.Alerts = append(d.Alerts, w.Alert("Errors", service, "instance", fmt.Sprint(i, j)))
		}
		w.Must(w.Agent.Receive(t.Context(), d))
	}
	w.Pass(time.Minute)
	wantIncidents(w, 1)
	if v := w.View(1); v.AlertCount != 300 || len(v.Looks) != 1 {
		t.Errorf("%d alerts, %d looks", v.AlertCount, len(v.Looks))
	}
	w.WantChat("300 of 300 alerts firing, 297 more not shown")
	w.Fire(w.Alert("DiskFull", "mail"))
	wantIncidents(w, 2)
}

func TestAlertsThatChangeThePictureCauseOneFreshLook(t *testing.T) {
	w := world(t)
	w.Break()
	w.Pass(2 * time.Minute)
	for _, service := range []string{"orders-db", "payments", "inventory"} {
		w.Fire(w.Alert("Slow", service))
	}
	w.Pass(time.Minute)
	if v := w.View(1); len(v.Looks) != 2 || len(v.Proposals) != 1 {
		t.Errorf("%d looks and %d proposals, want 2 and the same 1", len(v.Looks), len(v.Proposals))
	}
}

func TestAnOutageThatReturnsReopensItsThread(t *testing.T) {
	w := world(t)
	al := w.Break()
	w.Click("dana", "Approve")
	w.Pass(time.Minute)
	w.Fire(w.Cleared(al))
	w.Pass(7 * time.Minute)
	w.Break()
	wantIncidents(w, 1)
	w.WantChat("The fix held for 7 min")
	w.WantState(1, incident.Awaiting)
}

func TestALateAlertOfAMendedOutageReopensItOnlyIfItGoesOn(t *testing.T) {
	w := world(t)
	w.Break()
	late := w.Alert("StorefrontSlow", "storefront")
	w.Click("dana", "Approve")
	w.Pass(time.Minute)
	w.Fire(late)
	wantIncidents(w, 1)
	w.WantState(1, incident.Resolved)
	w.Pass(20 * time.Minute)
	w.Fire(late)
	w.WantChat("StorefrontSlow is still firing")
}

func TestResolvingWhileAlertsFireDoesNotLoop(t *testing.T) {
	w := world(t)
	al := w.Break()
	w.Command("ray", "resolve 1").Want("1 alert still firing")
	w.Pass(5 * time.Hour)
	w.Fire(al)
	wantIncidents(w, 1)
	w.WantState(1, incident.Resolved)
}

func TestAnUndatedAlertCanComeAgainTomorrow(t *testing.T) {
	w := world(t)
	al := w.Alert("BackupFailed", "backup")
	al.StartsAt = time.Time{}
	w.Fire(al, al)
	w.Command("ray", "resolve 1")
	w.Fire(al)
	wantIncidents(w, 1)
	w.Pass(24 * time.Hour)
	w.Fire(al)
	wantIncidents(w, 2)
}

func TestSilentAlertsAreQueried(t *testing.T) {
	w := world(t)
	al := w.Alert("DiskFull", "mail")
	w.Fire(al)
	w.Pass(4 * time.Hour)
	w.Fire(al)
	w.Pass(4 * time.Hour)
	w.WantNoChat("silent")
	w.Pass(2 * time.Hour)
	w.WantChat("silent for 5 h")
}

func TestMuteSilencesAnAlertForATime(t *testing.T) {
	w := world(t)
	first := w.Alert("Flappy", "mail")
	w.Fire(first)
	w.Mention("ray", 1, "mute 2 hours")
	w.WantChat("ray muted Flappy on mail for 2 h")
	w.Fire(w.Cleared(first))
	w.Pass(time.Hour)
	again := w.Alert("Flappy", "mail")
	w.Fire(again)
	wantIncidents(w, 1)
	w.Pass(2 * time.Hour)
	w.Fire(again)
	wantIncidents(w, 2)
}

func TestMergeAndSplitMoveTheAlerts(t *testing.T) {
	w := world(t)
	mail, search := w.Alert("DiskFull", "mail"), w.Alert("Slow", "search")
	w.Fire(mail, search)
	w.Command("ray", "merge inc-2 into #1").Want("Merged INC-2 into INC-1")
	w.Fire(w.Cleared(mail))
	if v := w.View(1); !v.Open() || v.Firing != 1 || w.View(2).MergedInto != 1 {
		t.Fatalf("after the merge: %+v", v.Incident)
	}
	w.Mention("ray", 1, "split Search").Want("INC-3")
	w.WantState(1, incident.Resolved)
	w.Fire(w.Cleared(search))
	w.WantState(3, incident.Resolved)
}

func TestANulAndASecretNeverReachTheStoreOrTheChat(t *testing.T) {
	w := world(t)
	const canary = "hunter2canary"
	al := w.Alert("Bad\x00Frame", "cart", "api_key", canary, "odd\x00", "x")
	al.Summary, al.Key = "bad frame \x00 from peer, password="+canary+" for kim@example.com", strings.Repeat("k\x00", 5000)
	w.Receive(incident.Delivery{Alerts: []incident.Alert{al},
		Changes: []incident.Change{{ID: "1", Service: "cart", Key: "db_password", Old: canary, New: canary + "2", Summary: "token=" + canary}}})
	w.Mention("ray", 1, "I tried Authorization: Bearer "+canary+"0123456789 \x00")
	w.Command("ray", "list").Want("bad frame")
	var stored string
	w.Must(w.DB.DB.Get(&stored, `SELECT schema_to_xml('public', true, false, '')`))
	for _, leak := range []string{canary, "kim@example.com"} {
		if w.WantNoChat(leak); strings.Contains(stored, leak) {
			t.Errorf("the store holds %s", leak)
		}
	}
}

func TestAChangeCountsInAnyLetterCase(t *testing.T) {
	w := world(t, func(p *bot.Parts) { p.Agent.Environments = []*agent.Environment{{Name: incident.Production}} })
	w.Receive(incident.Delivery{Changes: []incident.Change{{ID: "1", Service: "Cart", Kind: incident.Deploy, Summary: "v42", At: w.Clock.Now().Add(-2 * time.Minute)}}})
	w.Fire(w.Alert("Errors", "cart"))
	if changes := w.View(1).LastLook().Changes; len(changes) != 1 {
		t.Errorf("the look has %+v", changes)
	}
}

func TestAMutedAlertThatOutlastsItsFixReopensNothingUntilTheMuteEnds(t *testing.T) {
	w := world(t)
	al := w.Break()
	w.Click("dana", "Approve")
	w.Pass(time.Minute)
	w.Command("ray", "mute 1 1h")
	for _, open := range []bool{false, true} {
		w.Clock.Advance(40 * time.Minute)
		if w.Fire(al); w.View(1).Open() != open {
			t.Fatalf("open should be %v:\n%s", open, w.Transcript())
		}
	}
}
