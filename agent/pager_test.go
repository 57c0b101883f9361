package agent_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/pagerdutytest"
	"deputy/policy"
	"deputy/tools/action"
	"deputy/tools/pagerduty"
)

func paging(t *testing.T) (*bottest.World, *pagerdutytest.Server) {
	pd := pagerdutytest.New(t)
	pager, err := pagerduty.New(pagerduty.Config{APIKey: pagerdutytest.APIKey, From: pagerdutytest.From, RoutingKey: pagerdutytest.RoutingKey, APIURL: pd.URL, EventsURL: pd.URL})
	w := world(t, func(p *bot.Parts) { p.Agent.Pager = pager })
	w.Must(err)
	return w, pd
}

func TestAPageThatComesAfterTheDiagnosisStillGetsIt(t *testing.T) {
	w, pd := paging(t)
	w.Break()
	pd.Add(pagerdutytest.Incident{ID: "Q1", Title: "Orders fail", Service: "storefront", CreatedAt: w.Clock.Now()})
	page := incident.Alert{Name: "Orders fail", Firing: true, StartsAt: w.Clock.Now(), Page: &incident.Page{ID: "Q1"}, Labels: map[string]string{"service": "storefront"}}
	w.Fire(page)
	w.Fire(page)
	if notes := pd.Incident("Q1").Notes; len(notes) != 1 || !strings.Contains(notes[0], "INC-1: Diagnosis by the rules") {
		t.Errorf("the page has %q", notes)
	}
}

func TestAnUnansweredProposalRemindsPagesAndExpires(t *testing.T) {
	w, pd := paging(t)
	w.Break()
	w.Pass(6 * time.Minute)
	w.WantChat("Reminder checkout rollback has waited 5 min")
	pd.Fail(http.StatusInternalServerError)
	w.Pass(6 * time.Minute)
	events := pd.Events()
	if len(events) != 1 || events[0].Action != "trigger" {
		t.Fatalf("PagerDuty got %+v", events)
	}

	// PagerDuty tells Deputy of its own page, and of the acknowledgement.
	echo := incident.Alert{Name: events[0].Payload.Summary, Firing: true, Page: &incident.Page{ID: "QECHO"}}
	w.Fire(echo)
	echo.Page = &incident.Page{ID: "QECHO", AcknowledgedBy: "Kim"}
	w.Fire(echo)
	wantIncidents(w, 1)
	w.WantChat("Kim is on it")

	w.Pass(20 * time.Minute)
	wantFix(w, 1, agent.Expired)
	w.Click("dana", "Propose again")
	w.Click("dana", "Approve")
	w.Pass(time.Minute)
	if events = pd.Events(); len(events) != 2 || events[1].Action != "resolve" || events[1].DedupKey != events[0].DedupKey {
		t.Errorf("PagerDuty got %+v", events)
	}
}

// publishing is a world with a status page, which counts what it is sent, and with staging.
func publishing(t *testing.T) (*bottest.World, *atomic.Int32) {
	sent := new(atomic.Int32)
	page := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { sent.Add(1) }))
	t.Cleanup(page.Close)
	publisher, err := action.NewPublisher(action.Publishing{Status: &action.Call{Endpoint: remote.Endpoint{URL: page.URL}}})
	w := world(t, func(p *bot.Parts) {
		p.Agent.Publisher, p.Agent.Environments = publisher, append(p.Agent.Environments, &agent.Environment{Name: "staging"})
	})
	w.Must(err)
	return w, sent
}

func TestAPublicMessageThatEventsOvertookIsNotSent(t *testing.T) {
	w, sent := publishing(t)
	al := w.Alert("Down", "cart")
	w.Fire(al)
	w.Command("ray", "update 1 status")
	investigating := w.Button("Approve")
	w.Fire(w.Cleared(al))
	w.Do(as(userDana, investigating)).Want("superseded", "already resolved")

	w.Command("ray", "update 1 status")
	over := w.Button("Approve")
	w.Pass(2 * time.Minute)
	w.Fire(w.Alert("Down", "cart"), w.Alert("Down", "mail"))
	w.Do(as(userDana, over)).Want("superseded", "open again")

	w.Command("ray", "merge 2 1")
	w.Command("ray", "update 2 status").Want("merged into INC-1")
	w.Command("ray", "update 1 status Write to help@example.com").Want("placeholder")
	if w.WantNoChat("[ Approve ]"); sent.Load() != 0 {
		t.Errorf("published %d times", sent.Load())
	}
}

func TestAnOwnerOfStagingCannotSpeakToCustomers(t *testing.T) {
	w, sent := publishing(t)
	w.Hire("sam", policy.Grant{Role: policy.Owner, Env: "staging"})
	w.Fire(w.Alert("Down", "cart", "env", "staging"))
	w.Command("ray", "update 1 status")
	w.Click("sam", "Approve").Want("in production", "Who can approve: dana.")
	if w.Click("dana", "Approve"); sent.Load() != 1 {
		t.Errorf("published %d times", sent.Load())
	}
}

func TestAnythingPublicGoesThroughTheGate(t *testing.T) {
	w, sent := publishing(t)
	w.Break()
	w.Command("ray", "update 1")
	w.WantChat("Update from ray Customers cannot place orders, since")
	w.Command("ray", "update 1 customer Sorry").Want("Set publish.customer")
	w.Command("ray", "update 1 status "+strings.Repeat("long ", 400)).Want("cannot show whole")
	w.Command("ray", "update 1 Status").Want("waits for approval")
	w.WantChat("text=We have found the likely cause")
	if w.Click("ray", "Approve").Want("cannot decide"); sent.Load() != 0 {
		t.Fatal("it was published without approval")
	}
	if w.Click("dana", "Approve"); sent.Load() != 1 {
		t.Errorf("published %d times", sent.Load())
	}
	wantFix(w, 1, agent.Pending) // the fix still awaits its own approval
	w.WantWrites()
}
