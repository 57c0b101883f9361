package bot_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/chat"
	"deputy/bot/chat/memory"
	"deputy/internal/incident"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/pgtest"
	"deputy/tools/action"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func world(t *testing.T, options ...bottest.Option) *bottest.World {
	t.Parallel()
	return bottest.New(t, options...)
}

func TestCommandsTakeWhatPeopleType(t *testing.T) {
	w := world(t)
	w.Break()
	for _, text := range []string{"status INC-1", " Status  inc–1 ", "STATUS #1", "status 1", "status\u00a0`INC-1`", "/incident status inc 1", "status INC1."} {
		w.Command("ray", text).Want("INC-1: Customers cannot place orders")
	}
	for text, want := range map[string]string{
		"":                           "propose INC SERVICE ACTION",
		"stauts 1":                   "Did you mean status? Usage: /incident status INC",
		"xyzzy":                      "Usage: /incident open|list|",
		"approve 1":                  "with the buttons",
		"status":                     "Name the incident",
		"status 99":                  "There is no INC-99",
		"note 1":                     "The note is empty. Usage: /incident note INC TEXT",
		"propose 1 chekout restart":  "Did you mean checkout restart?",
		"propose 1 checkout restrat": "Did you mean checkout restart?",
		"mute 1 30":                  "with a unit",
		"set 1 severity=purple":      "not a severity",
		"set 1 severity P3":          "Corrected INC-1",
		"merge 1":                    "Usage: /incident merge INC INTO",
		"open slow env=moon":         `no environment "moon"`,
		"list":                       "INC-1 Customers cannot place orders (production",
		"whoami":                     "You are ray (slack T1/URAY): responder",
		"roles":                      "dana: owner",
		"roles grant dana onwer":     "Did you mean owner?",
		"roles grant dana admin":     "Only an admin",
	} {
		w.Command("ray", text).Want(want)
	}
}

func TestSomeoneWithNoRoleGetsHelpWhoamiAndWhomToAsk(t *testing.T) {
	w := world(t)
	w.Break()
	w.Command("zed", "help").Want("open TEXT")
	w.Command("zed", "whoami").Want("deputy people add NAME --slack T1/UZED")
	for _, text := range []string{"list", "status 1", "status 99", "open x", "open", "ask 1 x", "note 1 x", "propose 1", "propose 1 checkout restart", "take 1", "update 1",
		"resolve 1", "postmortem 1", "set 1 severity=high", "merge 1 2", "split 1 checkout", "mute 1 1h", "freeze", "unfreeze", "roles", "roles grant zed owner"} {
		w.Command("zed", text).Want("Ask an admin for a role: ada")
	}
	for _, label := range []string{"Show evidence", "Investigate again", "Right", "Wrong", "I'm on it", "Resolve"} {
		w.Click("zed", label).Want("Ask an admin")
	}
	w.Command("ada", "roles add Zed Z <@UZED>").Want("Registered Zed Z")
	w.Command("ada", "roles grant <@UZED> responder —service checkout").Want("Zed Z is now responder of checkout")
	w.Command("zed", "open payments is slow").Want("responder role for payments")
	w.Command("zed", "open Checkout is slow").Want("Opened INC-2")
}

func TestASlipInAThreadRetiresNoProposal(t *testing.T) {
	w := world(t)
	w.Break()
	approve := w.Button("Approve")
	for text, want := range map[string]string{"approve it": "with the buttons", "LGTM, go ahead": "with the buttons", "propse checkout restart": "Did you mean propose?", "stauts 1": "Did you mean status?"} {
		w.Mention("dana", 1, text).Want(want)
	}
	if w.Button("Approve") != approve {
		t.Error("the proposal was retired")
	}
	if w.Mention("ray", 1, "updated the pool size an hour ago"); w.Button("Approve") == approve {
		t.Error("the note was not taken")
	}
}

func TestAMentionIsACommandAQuestionOrANote(t *testing.T) {
	w := world(t)
	w.Break()
	w.Mention("ray", 1, "status").Want("Decision wanted")
	w.Mention("ray", 1, "statsu").Want("Did you mean status")
	w.Mention("ray", 1, "resolve it now, or wait?")
	w.Mention("ray", 1, "I’m on it")
	w.WantState(1, incident.Awaiting)
	old := w.Button("Approve")
	w.Mention("ray", 1, "open connections doubled at 02:00")
	w.Mention("ray", 1, "note 500 errors on the cart page")
	w.WantChat("ray is on it", "ray noted: open connections doubled", "Noted: 500 errors on the cart page", "Earlier diagnosis")
	if w.Button("Approve") == old || len(w.Headlines()) != 1 {
		t.Error("a note should retire the buttons and open nothing")
	}
}

func TestPickersLeadToAnIncidentAndAProposal(t *testing.T) {
	w := world(t, func(p *bot.Parts) {
		actions := p.Agent.Environments[0].Services["orders-db"].Actions
		actions["scale"] = action.Config{HTTP: actions["scale"].HTTP, Params: map[string]action.Param{"replicas": {Type: "integer", Max: new(8.0)}}}
	})
	choose := func(r bottest.Reply, label string) *chat.Form {
		menu := r.Card.Menus[0]
		choice := menu.Choices[slices.IndexFunc(menu.Choices, func(c chat.Choice) bool { return c.Label == label })]
		return w.Do(chat.Request{Kind: chat.Click, User: bottest.User("ray"), Verb: menu.Verb, Target: menu.ID, Text: choice.Value}).Form
	}
	w.Submit("ray", choose(w.Command("ray", "open"), "orders-db in production"), map[string]string{"text": "Queries crawl"}).Want("Opened INC-1")
	form := choose(w.Click("ray", "Pick an action"), "orders-db scale")
	w.Submit("ray", form, map[string]string{"replicas": "9"}).Want("at most 8")
	w.Submit("ray", form, map[string]string{"replicas": " 6 "}).Want("Proposed orders-db scale replicas=6")
	w.WantChat("Queries crawl production · orders-db")
}

func TestRouting(t *testing.T) {
	w := world(t, func(p *bot.Parts) {
		p.Command = "/Outage"
		p.Agent.Environments[0].Services["ledger"] = agent.Service{Team: "Money", CostPerMinute: 1200}
		p.Routes = []bot.Route{{Team: "money", Slack: "money"}, {Severity: "P1", Discord: "elsewhere"}, {Severity: "critical", Slack: "pages"}, {Service: "mail", Slack: "gone"}}
	})
	w.Fire(w.Alert("A", "ledger", "severity", "critical"))
	w.Fire(w.Alert("B", "search", "severity", "critical"))
	w.Fire(w.Alert("C", "blog"))
	w.Chat.Fail(memory.Failure{Op: memory.Post, Err: chat.ErrChannel})
	w.Fire(w.Alert("D", "mail"))
	var channels []string
	for _, m := range w.Headlines() {
		channels = append(channels, m.Place.Channel)
	}
	if want := []string{"money", "pages", "incidents", "incidents"}; !slices.Equal(channels, want) {
		t.Errorf("posted in %v, want %v", channels, want)
	}
	w.Pass(4*time.Minute + 20*time.Second)
	w.WantChat("(5 min) · estimated loss 6,000")
	w.Command("ray", "status").Want("/outage status")
}

func TestAnOutageOfChatHidesNothing(t *testing.T) {
	down := errors.New("down")
	for name, failures := range map[string][]memory.Failure{
		"posts fail":            {{Op: memory.Post, Err: down, Times: 5}},
		"answers are lost":      {{Op: memory.Post, Err: down, After: true, Times: 4}, {Op: memory.Find, Err: down, Times: 2}},
		"edits fail":            {{Op: memory.Edit, Err: down, Times: 6}},
		"edits land unanswered": {{Op: memory.Edit, Err: down, After: true, Times: 3}},
		"it is throttled":       {{Op: memory.Post, Err: &chat.Limited{After: time.Second}, Times: 5}, {Op: memory.OpenThread, Err: down}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			for _, f := range failures {
				w.Chat.Fail(f)
			}
			w.Break()
			_, err := w.Agent.Approve(t.Context(), bottest.Actor("dana"), w.View(1).LastFix().ID)
			w.Must(err)
			w.Pass(5 * time.Minute)
			w.WantChat("Recovered: After checkout rollback", "Recovered: checkout rollback")
			w.WantNoChat("[ Approve ]", "Verifying")
			// The headline, the diagnosis, the proposal, two charts, the summary and the postmortem.
			if n := len(w.Chat.Messages()); n != 7 {
				t.Errorf("%d messages:\n%s", n, w.Transcript())
			}
		})
	}
}

func TestADeletedHeadlineIsPostedAgainWithItsThread(t *testing.T) {
	w := world(t)
	w.Break()
	w.Chat.Delete(w.Headlines()[0].ID)
	w.Pass(2 * time.Minute)
	thread := w.Thread(1)
	if !slices.ContainsFunc(w.Chat.Messages(), func(m memory.Message) bool { return m.Place == thread && strings.HasPrefix(m.Card.Title, "Approve") }) {
		t.Errorf("the new thread has no proposal:\n%s", w.Transcript())
	}
}

func TestRoutineEditsAreCoalesced(t *testing.T) {
	w := world(t)
	w.Break()
	before := w.Headlines()[0].Edits
	for _, pod := range strings.Fields("a b c d e f g h") {
		w.Fire(w.Alert("Errors", "storefront", "pod", pod))
	}
	w.Pass(11 * time.Second)
	if w.WantChat("9 of 9 alerts firing"); w.Headlines()[0].Edits > before+2 {
		t.Errorf("%d edits for 8 alerts", w.Headlines()[0].Edits-before)
	}
}

func TestThePostmortemIsBuiltFromTheLog(t *testing.T) {
	w := world(t, func(p *bot.Parts) { p.Agent.Timezone = "Asia/Tokyo" })
	w.Break()
	w.Do(chat.Request{Kind: chat.Save, User: bottest.User("ray"), Place: w.Thread(1), Author: "<@UDANA>", Text: "see [this](http://x.example) | <img src=x> @all"})
	w.Click("ray", "Wrong")
	w.Click("dana", "Reject")
	w.Click("ray", "Resolve")
	w.Submit("ray", w.Click("ray", "What fixed it?").Form, map[string]string{"text": "Flushed the cache"})
	w.Mention("ray", 1, "postmortem")
	messages := w.Chat.Messages()
	draft := string(messages[len(messages)-1].Card.File.Data)
	tokyo, _ := time.LoadLocation("Asia/Tokyo")
	for _, want := range []string{
		w.View(1).StartedAt.In(tokyo).Format("2006-01-02 15:04"), "| Time to diagnose | 3 min |", "E2, from metric", "marked it **wrong**", "dana rejected at",
		"according to ray: Flushed the cache", `dana said: see \[this\](http:` + "\u200b" + `//x.example) \| &lt;img`, "- [ ] Find the cause.",
	} {
		if !strings.Contains(draft, want) {
			t.Errorf("the draft lacks %q:\n%s", want, draft)
		}
	}
}
