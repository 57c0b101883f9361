package memory

import (
	"errors"
	"io"
	"testing"
	"time"

	"deputy/bot/chat"
)

func TestFailuresBeforeAndAfterThePost(t *testing.T) {
	c, ctx := New("slack"), t.Context()
	p := chat.Post{Key: "k", Card: chat.Card{Title: "one"}}
	c.Fail(Failure{Op: Post, Err: io.EOF, Times: 2})
	c.Fail(Failure{Op: Post, Err: io.EOF, After: true})
	for _, want := range []string{"", "", "1"} {
		if _, err := c.Post(ctx, p); !errors.Is(err, io.EOF) {
			t.Fatalf("post: %v", err)
		}
		if id, _ := c.Find(ctx, p, time.Time{}); id != want {
			t.Fatalf("found %q, want %q", id, want)
		}
	}
	if err := c.Edit(ctx, p.Place, "1", chat.Card{Title: "two"}); err != nil {
		t.Fatal(err)
	}
	if m := c.Messages()[0]; m.Edits != 1 || m.Card.Title != "two" {
		t.Fatalf("after the edit: %+v", m)
	}
	c.Delete("1")
	if err := c.Edit(ctx, p.Place, "1", p.Card); !errors.Is(err, chat.ErrGone) || len(c.Messages()) > 0 {
		t.Fatalf("after deleting: %v", err)
	}
}
