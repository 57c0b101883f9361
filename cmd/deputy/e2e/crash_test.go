package e2e

import (
	"net/http"
	"testing"

	"deputy/internal/rig/chattest"
	"deputy/internal/rig/pgtest"
)

const checkoutAlert = `{"name":"CheckoutErrors","service":"checkout","summary":"Checkout is failing"}`

func TestCommitThenAcknowledge(t *testing.T) {
	t.Parallel()
	c := platforms["slack"](t, chattest.HTTP)
	s := newSite(t, c)
	s.start("database_url:\n" + s.services())
	s.post("alert", checkoutAlert)
	s.Kill()
	s.serve() // it adopts the Postgres that the killed process left
	await(c, "Needs a person")
	c.Command(c.User("ray"), "propose 1 checkout restart")
	card := awaitButton(c, "Approve")

	if code := s.Stop(); code != 0 {
		t.Fatalf("SIGTERM gave exit code %d", code)
	}
	want(t, s.Run("roles", "list"), "dana", "owner")
	s.serve()
	c.Click(c.User("dana"), card, "Approve")
	await(c, "checkout restart: done")
	if n := headlines(c); n != 1 {
		t.Errorf("%d threads", n)
	}
}

func TestAtMostOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		arrives, answers bool
	}{"killed before the call arrives": {}, "killed after the call": {arrives: true}, "killed before the commit": {true, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, url := platforms["slack"](t, chattest.HTTP), pgtest.EmptyURL(t)
			s := newSite(t, c)
			s.start("database_url: " + url + s.services())
			db := connect(t, url)
			clicked, killed, victim := make(chan struct{}), make(chan struct{}), s.Replica
			s.onAction.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				s.onAction.Store(nil)
				<-clicked
				defer close(killed)
				if tc.arrives {
					s.shop.ServeHTTP(w, r)
				}
				if tc.answers {
					blocker := db.MustBegin()
					defer func() { _ = blocker.Rollback() }()
					blocker.MustExec(`SELECT FROM actions FOR UPDATE`)
					w.Header().Set("Content-Length", "0")
					_ = http.NewResponseController(w).Flush()
					for waiting := 0; waiting == 0 && t.Context().Err() == nil; {
						_ = db.Get(&waiting, `SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'UPDATE actions%' AND datname = current_database()`)
					}
				}
				victim.Kill()
			})))
			s.post("alert", checkoutAlert)
			await(c, "Needs a person")
			c.Command(c.User("ray"), "propose 1 checkout restart")
			c.Click(c.User("dana"), awaitButton(c, "Approve"), "Approve")
			close(clicked)
			<-killed
			sent := len(s.shop.Writes())
			s.serve()
			await(c, "Outcome unknown", "will not send it again")
			if writes := s.shop.Writes(); len(writes) != sent || sent > 1 {
				t.Errorf("the shop received %q", writes)
			}
		})
	}
}

func TestADroppedSocketLosesNothingAndTwoReplicasAnswerOnce(t *testing.T) {
	t.Parallel()
	for name, fake := range platforms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := fake(t, chattest.Socket)
			s := newSite(t, c).start("")
			s.Serve("")
			c.Core().AwaitSockets(2)
			want(t, c.Command(c.User("ray"), "open the shop is slow").Reply().Text, "Opened INC-1")
			c.Redeliver()
			c.Core().DropSockets()
			await(c, "INC-1: the shop is slow")
			c.Core().AwaitSockets(2)
			if list := c.Command(c.User("ray"), "list").Reply().Text; !holds(list, "INC-1") || holds(list, "INC-2") {
				t.Errorf("list said: %s", list)
			}
		})
	}
}

func TestAnOutageOfChatHidesNothing(t *testing.T) {
	t.Parallel()
	for name, fake := range platforms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := fake(t, chattest.HTTP)
			s := newSite(t, c).start("")
			c.Core().Inject(chattest.PostThenDrop, chattest.ThrottleHTML, chattest.Unavailable, chattest.PostThenDrop, chattest.Throttle)
			s.post("alert", checkoutAlert)
			await(c, "INC-1: ", "Needs a person")
			if messages := c.Core().Messages(); len(messages) != 3 {
				t.Errorf("want a headline, a diagnosis and a call for a person, once each; got %d messages", len(messages))
			}
		})
	}
}
