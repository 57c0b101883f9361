package terminal

import (
	"strings"
	"testing"

	"deputy/bot/chat"
)

func TestControlCharactersAreInert(t *testing.T) {
	const bad = "a\x1b[2J\r\u009b\u202eb"
	got := Render(chat.Card{Title: bad, File: &chat.File{Name: bad}, Buttons: []chat.Button{{Label: bad}}, Blocks: []chat.Block{
		{Heading: bad, Lines: []chat.Line{{chat.T(bad)}}}, {Kind: chat.Preformatted, Lines: []chat.Line{{chat.T(bad)}}},
	}})
	if strings.ContainsAny(got, "\x1b\r\u009b\u202e") || strings.Count(got, "[2J") != 6 {
		t.Fatalf("printed %q", got)
	}
}

func TestAnEditPrintsOnlyItsNews(t *testing.T) {
	var out strings.Builder
	c := New(&out)
	card := chat.Card{Title: "INC-1", Blocks: chat.Notice("cart is failing").Blocks, Buttons: []chat.Button{{Label: "Approve"}}}
	id, _ := c.Post(t.Context(), chat.Post{Card: card})
	card.Buttons = nil
	for range 2 {
		if err := c.Edit(t.Context(), chat.Place{}, id, card); err != nil {
			t.Fatal(err)
		}
		card.Blocks = append(card.Blocks, chat.Notice("recovered").Blocks...)
	}
	if want := "INC-1\ncart is failing\n[ Approve ]\n\nINC-1 (updated)\nrecovered\n\n"; out.String() != want {
		t.Fatalf("printed %q, want %q", out.String(), want)
	}
}
