package chat_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"deputy/bot/chat"
	"deputy/bot/discord"
	"deputy/bot/slack"
	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/discordtest"
	"deputy/internal/rig/slacktest"
)

type fake interface {
	chattest.Platform
	Sign(body []byte, at time.Time) http.Header
}

// A world is one adapter talking to its fake. Its handler gives the replies queued for it.
type world struct {
	*testing.T
	fake
	bot     chat.Chat
	url     string
	socket  bool
	heard   chan chat.Request
	replies chan chat.Reply
}

func (w world) Handle(_ context.Context, r chat.Request) chat.Reply {
	w.heard <- r
	return <-w.replies
}

func each(t *testing.T, test func(world)) {
	t.Parallel()
	for _, platform := range []string{"slack", "discord"} {
		for _, transport := range []chattest.Transport{chattest.Socket, chattest.HTTP} {
			t.Run(platform+"/"+string(transport), func(t *testing.T) {
				t.Parallel()
				w := world{T: t, socket: transport == chattest.Socket, heard: make(chan chat.Request, 9), replies: make(chan chat.Reply, 9)}
				if platform == "slack" {
					w.fake = slacktest.New(t, transport)
				} else {
					w.fake = discordtest.New(t, transport)
				}
				w.bot, w.url = w.replica(w)
				w.Core().SetBot(w.url)
				t.Cleanup(func() { close(w.replies) })
				test(w)
			})
		}
	}
}

func (w world) replica(h chat.Handler) (bot chat.Chat, url string) {
	var config struct {
		Slack   slack.Config
		Discord discord.Config
	}
	err := yaml.Unmarshal([]byte(w.Config()), &config)
	w.ok(err)
	if log := slog.New(slog.DiscardHandler); w.Name() == "slack" {
		bot, err = slack.New(config.Slack, log)
	} else {
		bot, err = discord.New(config.Discord, log)
	}
	w.ok(err)
	mux := http.NewServeMux()
	for pattern, route := range bot.Routes(h) {
		mux.Handle(pattern, route)
	}
	web, ended := httptest.NewServer(mux), make(chan error)
	go func() { ended <- bot.Run(w.Context(), h) }()
	w.Cleanup(func() { web.Close(); w.ok(<-ended) })
	return bot, web.URL
}

func (w world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got %+v, want %+v", got, want)
	}
}

func (w world) post(at chat.Place, c chat.Card) chattest.Message {
	w.Helper()
	_, err := w.bot.Post(w.Context(), chat.Post{Place: at, Key: fmt.Sprint("k", w.Core().Next()), Card: c})
	w.ok(err)
	all := w.Core().Messages()
	return all[len(all)-1]
}

func (w world) thread() chat.Place {
	head := w.post(chat.Place{Channel: w.Channel()}, chat.Card{Title: "INC-1"})
	for range 2 {
		id, err := w.bot.OpenThread(w.Context(), w.Channel(), head.ID, strings.Repeat("é", 140))
		w.ok(err)
		w.equal(id, head.ID)
	}
	return chat.Place{Channel: w.Channel(), Thread: head.ID}
}

func TestEachRequestReachesTheHandlerAndIsAnsweredPrivately(t *testing.T) {
	each(t, func(w world) {
		dana, at := w.User("dana"), w.thread()
		if dana.Workspace != "" {
			dana.Workspace = "T0ELSEWHERE"
		}
		card := w.post(at, chat.Card{
			Title: "Restart?", Buttons: []chat.Button{{Label: "Approve", Verb: "approve", ID: "p|1", Confirm: "Restart cart?"}, {Label: "Reject", Verb: "reject", ID: "p1"}},
			Menus: []chat.Menu{{Verb: "pick", ID: "1", Choices: []chat.Choice{{Label: "Cart", Value: "cart"}}}},
		})
		want := func(r chat.Request, act func() *chattest.Answer) (*chattest.Answer, string) {
			w.Helper()
			w.replies <- chat.Reply{Card: chat.Notice("noted")}
			a := act()
			w.equal(a.Reply().Text, "noted")
			got := <-w.heard
			r.ID, r.User = got.ID, chat.User{Platform: w.bot.Platform(), Workspace: dana.Workspace, ID: dana.ID, Name: got.User.Name}
			w.equal(got, r)
			return a, got.ID
		}
		command := chat.Request{Kind: chat.Command, Text: "ask INC-42 a<b & c?", Place: chat.Place{Channel: at.Channel}}
		_, first := want(command, func() *chattest.Answer { return w.Command(dana, command.Text) })
		_, again := want(command, w.Redeliver)
		w.equal(first != "" && first == again, true)
		a, _ := want(chat.Request{Kind: chat.Click, Verb: "approve", Target: "p|1", Place: at}, func() *chattest.Answer { return w.Click(dana, card, "Approve") })
		w.equal(a.Asked, "Restart cart?")
		want(chat.Request{Kind: chat.Click, Verb: "pick", Target: "1", Text: "cart", Place: at}, func() *chattest.Answer { return w.Choose(dana, card, "Cart") })
		said := chattest.Message{ID: "7", Channel: at.Channel, Thread: at.Thread, Author: dana.ID, Text: "it failed over"}
		want(chat.Request{Kind: chat.Save, Text: said.Text, Author: "<@" + dana.ID + ">", Place: at}, func() *chattest.Answer { return w.Save(dana, said) })

		w.replies <- chat.Reply{Form: &chat.Form{Title: strings.Repeat("Why? ", 20), Verb: "reason", ID: "p1", Fields: []chat.Field{{Name: "why", Label: "Reason", Long: true}}}}
		form, values := w.Click(dana, card, "Reject").Form(), map[string]string{"why": "too risky"}
		<-w.heard
		want(chat.Request{Kind: chat.Submit, Verb: "reason", Target: "p1", Values: values, Place: at}, func() *chattest.Answer { return w.Submit(dana, form, values) })

		if w.socket {
			w.Core().DropSockets()
		}
		if w.socket || w.bot.Platform() == "slack" {
			want(chat.Request{Kind: chat.Mention, Text: "status", Place: at}, func() *chattest.Answer { return w.Mention(dana, at.Thread, "status") })
		}
		rig.Eventually(w.T, "the socket", w.bot.Connected)
		if d, ok := w.fake.(*discordtest.Discord); ok && w.socket {
			w.equal(d.LoginsLeft.Load(), int64(999))
		}
	})
}

func TestASlowReplyFollowsItsAcknowledgement(t *testing.T) {
	each(t, func(w world) {
		a := w.Command(w.User("dana"), "list")
		w.equal(len(a.Replies()), 0)
		if w.socket {
			w.Core().DropSockets()
		}
		w.replies <- chat.Reply{Card: chat.Notice("at last")}
		w.equal(a.Reply().Text, "at last")
	})
}

func TestUntrustedTextStaysText(t *testing.T) {
	const text = "<!channel> @here @everyone <@&42> <https://x.example/?d=1|runbook> [a](https://x.example) **b** `c`"
	each(t, func(w world) {
		dana, at := w.User("dana"), w.thread()
		card := chat.Card{Title: text, Blocks: []chat.Block{
			{Heading: text, Lines: []chat.Line{{chat.T(text), chat.C(text), {Mention: dana.ID}, {Text: "graph", URL: "https://ok.example/g"}}}},
			{Kind: chat.Preformatted, Lines: []chat.Line{{chat.T("```" + text)}}},
		}}
		id := w.post(at, card).ID
		if d, ok := w.fake.(*discordtest.Discord); ok {
			d.Archive(at.Thread)
		}
		w.ok(w.bot.Edit(w.Context(), at, id, card))
		m, _ := w.Core().Message(id)
		w.equal([]any{strings.Count(m.Text, text), m.Pinged, m.Links, m.Edits}, []any{5, []string{dana.ID}, []string{"https://ok.example/g"}, 1})
		w.Core().Delete(id)
		w.equal(errors.Is(w.bot.Edit(w.Context(), at, id, card), chat.ErrGone), true)
	})
}

func TestAPostWhoseAnswerWasLostIsFound(t *testing.T) {
	each(t, func(w world) {
		at := w.thread()
		for i, file := range []*chat.File{nil, {Name: "chart.png", Data: []byte("png")}} {
			p := chat.Post{Place: at, Key: fmt.Sprint("lost", i), Card: chat.Card{Title: "same", File: file}}
			for _, fault := range []chattest.Fault{chattest.Unavailable, chattest.PostThenDrop} {
				w.Core().Inject(fault)
				_, failed := w.bot.Post(w.Context(), p)
				id, err := w.bot.Find(w.Context(), p, time.Now())
				w.equal([]any{failed != nil, err, id != ""}, []any{true, nil, fault == chattest.PostThenDrop})
			}
		}
		all := w.Core().Messages()
		w.equal([]any{len(all), all[2].Files}, []any{3, []chattest.File{{Name: "chart.png", Data: []byte("png")}}})
	})
}

func TestRateLimitsAreReportedAndNotWaitedOut(t *testing.T) {
	each(t, func(w world) {
		at := w.thread()
		w.Core().Inject(chattest.ThrottleHTML)
		for range 2 { // the second is not sent, or it would succeed
			_, err := w.bot.Post(w.Context(), chat.Post{Place: at})
			limited, ok := errors.AsType[*chat.Limited](err)
			w.equal(ok && limited.After <= 3*time.Second, true)
		}
		w.equal(len(w.Core().Messages()), 1)
	})
}

func TestAuthenticateFirst(t *testing.T) {
	each(t, func(w world) {
		routes := w.bot.Routes(w)
		w.equal(len(routes) == 0, w.socket)
		body, huge := []byte(`{"type":1}`), make([]byte, chat.MaxRequest+1)
		for _, h := range routes {
			status := func(header http.Header, body []byte) int {
				r, answer := httptest.NewRequest("POST", "/", bytes.NewReader(body)), httptest.NewRecorder()
				r.Header = header
				h.ServeHTTP(answer, r)
				return answer.Code
			}
			w.equal([]int{
				status(http.Header{}, body), status(w.Sign(body, time.Now()), slices.Concat(body, []byte(" "))),
				status(w.Sign(body, time.Now().Add(-6*time.Minute)), body), status(w.Sign(huge, time.Now()), huge),
			}, []int{401, 401, 401, 413})
		}
		w.equal(len(w.heard), 0)
	})
}

func TestCheckNamesEachMend(t *testing.T) {
	each(t, func(w world) {
		w.ok(w.bot.Check(w.Context(), nil))
		outside, missing := slacktest.Outside, "files:write"
		switch f := w.fake.(type) {
		case *slacktest.Slack:
			f.Revoke(missing)
		case *discordtest.Discord:
			outside, missing = discordtest.Outside, "Attach Files"
			f.Permissions.And(^int64(1 << 15))
		}
		if said := fmt.Sprint(w.bot.Check(w.Context(), []string{outside})); !strings.Contains(said, outside) || !strings.Contains(said, missing) {
			w.Fatal(said)
		}
		_, err := w.bot.Post(w.Context(), chat.Post{Place: chat.Place{Channel: outside}})
		w.equal(errors.Is(err, chat.ErrChannel), true)
	})
}

func TestANewIncidentDoesNotWaitButAFloodDoes(t *testing.T) {
	each(t, func(w world) {
		w.Core().EnforceRate()
		at := w.thread()
		for range 4 {
			w.post(at, chat.Card{Title: "news"})
		}
		for range 2 {
			w.ok(w.bot.Edit(w.Context(), chat.Place{Channel: at.Channel}, at.Thread, chat.Card{Title: "INC-1 again"}))
		}
		var err error
		for i := 0; i < 50 && err == nil; i++ {
			_, err = w.bot.Post(w.Context(), chat.Post{Place: at})
		}
		_, limited := errors.AsType[*chat.Limited](err)
		w.equal(limited, true)
	})
}

func TestAnyReplicaTakesAConfirmedClick(t *testing.T) {
	each(t, func(w world) {
		_, other := w.replica(w)
		w.Core().SetBot(w.url, other)
		if w.socket {
			w.Core().AwaitSockets(2)
		}
		for range 2 { // both replicas hear Discord's gateway
			w.replies <- chat.Reply{Card: chat.Notice("approved")}
		}
		card := w.post(w.thread(), chat.Card{Title: "Restart?", Buttons: []chat.Button{{Label: "Approve", Verb: "approve", ID: "p1", Confirm: "Sure?"}}})
		a := w.Click(w.User("dana"), card, "Approve")
		w.equal([]string{a.Asked, a.Reply().Text, (<-w.heard).Target}, []string{"Sure?", "approved", "p1"})
	})
}

func TestAHandlersPanicIsAnsweredAndSurvived(t *testing.T) {
	each(t, func(w world) {
		if w.socket {
			return // a socket cannot be aimed at one replica
		}
		_, url := w.replica(chat.HandlerFunc(func(context.Context, chat.Request) chat.Reply { panic("bug") }))
		w.Core().SetBot(url)
		w.equal(strings.Contains(w.Command(w.User("dana"), "list").Reply().Text, "went wrong"), true)
	})
}
