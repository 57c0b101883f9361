// Package terminal shows an incident's messages as text, for the demo and the command line.
package terminal

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/term"

	"deputy/bot/chat"
	"deputy/bot/chat/memory"
)

// A Chat prints each message. It also keeps them, so that the caller can find a button to press.
type Chat struct {
	*memory.Chat
	pen pen

	mu sync.Mutex
	w  io.Writer
}

// New returns a chat that prints to w, in colour if w is a terminal and NO_COLOR is unset.
func New(w io.Writer) *Chat {
	c := &Chat{Chat: memory.New("terminal"), w: w, pen: pen{width: maxWidth}}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		c.pen.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		if width, _, err := term.GetSize(int(f.Fd())); err == nil && width >= 40 {
			c.pen.width = min(width-4, maxWidth)
		}
	}
	return c
}

// Post prints the card, indented if it is in a thread.
func (c *Chat) Post(ctx context.Context, p chat.Post) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id, err := c.Chat.Post(ctx, p)
	if err != nil {
		return "", err
	}
	return id, c.print(p.Place, c.pen.card(p.Card))
}

// Edit prints what the message did not say before, under its title.
func (c *Chat) Edit(ctx context.Context, at chat.Place, message string, card chat.Card) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, _ := c.Message(message)
	if err := c.Chat.Edit(ctx, at, message, card); err != nil {
		return err
	}
	news, ok := newsIn(card, old.Card)
	if !ok {
		return nil
	}
	news.Title = strings.TrimSpace(news.Title + " (updated)")
	return c.print(at, c.pen.card(news))
}

func newsIn(card, old chat.Card) (chat.Card, bool) {
	said := map[string]bool{}
	for _, b := range old.Blocks {
		for _, l := range b.Lines {
			said[b.Heading+"\n"+l.Text()] = true
		}
	}
	news := chat.Card{Title: card.Title, Tone: card.Tone}
	for _, b := range card.Blocks {
		fresh := slices.DeleteFunc(slices.Clone(b.Lines), func(l chat.Line) bool { return said[b.Heading+"\n"+l.Text()] })
		if len(fresh) == 0 {
			continue
		}
		if !b.Whole {
			b.Lines = fresh
		}
		news.Blocks = append(news.Blocks, b)
	}
	if slices.ContainsFunc(card.Buttons, func(b chat.Button) bool { return !slices.Contains(old.Buttons, b) }) {
		news.Buttons = card.Buttons
	}
	for _, m := range card.Menus {
		if !slices.ContainsFunc(old.Menus, func(o chat.Menu) bool { return slices.Equal(o.Choices, m.Choices) }) {
			news.Menus = append(news.Menus, m)
		}
	}
	return news, card.Title != old.Title || len(news.Blocks)+len(news.Buttons)+len(news.Menus) > 0
}

func (c *Chat) print(at chat.Place, text string) error {
	if at.Thread != "" {
		text = "  │ " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  │ ") + "\n"
	}
	_, err := io.WriteString(c.w, text+"\n")
	return err
}
