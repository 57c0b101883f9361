package bottest

import (
	"slices"
	"strconv"
	"strings"

	"deputy/bot/chat"
	"deputy/bot/chat/memory"
	"deputy/bot/terminal"
	"deputy/internal/incident"
)

// A Reply is what a person was told in private.
type Reply struct {
	chat.Reply
	Text string
	w    *World
}

// Text is a card's words on one line.
func Text(c chat.Card) string { return strings.Join(strings.Fields(terminal.Render(c)), " ") }

// Want fails unless the reply holds each text.
func (r Reply) Want(texts ...string) Reply {
	r.w.T.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Text, text) {
			r.w.T.Fatalf("the reply lacks %q: %s", text, r.Text)
		}
	}
	return r
}

// Send hands the bot a request, and does not settle. Any goroutine may call it.
func (w *World) Send(r chat.Request) Reply {
	if r.ID == "" {
		r.ID = strconv.FormatInt(w.requests.Add(1), 10)
	}
	reply := Reply{Reply: w.Handle(w.T.Context(), r), w: w}
	if reply.Card != nil {
		reply.Text = Text(*reply.Card)
	}
	return reply
}

// Do is Send, and then Settle.
func (w *World) Do(r chat.Request) Reply {
	w.T.Helper()
	defer w.Settle()
	return w.Send(r)
}

// Command types /incident and a text.
func (w *World) Command(name, text string) Reply {
	w.T.Helper()
	return w.Do(chat.Request{Kind: chat.Command, User: User(name), Text: text})
}

// Thread is the place of an incident's thread.
func (w *World) Thread(id incident.ID) chat.Place {
	w.T.Helper()
	for _, m := range w.Headlines() {
		if strings.Contains(m.Card.Title, id.String()+":") {
			return chat.Place{Channel: m.Place.Channel, Thread: m.ID}
		}
	}
	w.T.Fatalf("%s has no thread", id)
	return chat.Place{}
}

// Mention speaks to the bot in an incident's thread.
func (w *World) Mention(name string, id incident.ID, text string) Reply {
	w.T.Helper()
	return w.Do(chat.Request{Kind: chat.Mention, User: User(name), Place: w.Thread(id), Text: text})
}

// Button returns the newest button with a label. It can be pressed after it is gone.
func (w *World) Button(label string) chat.Button {
	w.T.Helper()
	for _, m := range slices.Backward(w.Chat.Messages()) {
		if i := slices.IndexFunc(m.Card.Buttons, func(b chat.Button) bool { return b.Label == label }); i >= 0 {
			return m.Card.Buttons[i]
		}
	}
	w.T.Fatalf("there is no %s button. The chat:\n%s", label, w.Transcript())
	return chat.Button{}
}

// Pressing is the request that a press of a button makes.
func Pressing(name string, b chat.Button) chat.Request {
	return chat.Request{Kind: chat.Click, User: User(name), Verb: b.Verb, Target: b.ID}
}

// Click presses the newest button with a label.
func (w *World) Click(name, label string) Reply {
	w.T.Helper()
	return w.Do(Pressing(name, w.Button(label)))
}

// Submit fills in a form.
func (w *World) Submit(name string, form *chat.Form, values map[string]string) Reply {
	w.T.Helper()
	return w.Do(chat.Request{Kind: chat.Submit, User: User(name), Verb: form.Verb, Target: form.ID, Values: values})
}

// Headlines are the messages outside threads.
func (w *World) Headlines() []memory.Message {
	return slices.DeleteFunc(w.Chat.Messages(), func(m memory.Message) bool { return m.Place.Thread != "" })
}

// Transcript is every message as it now stands, one a line.
func (w *World) Transcript() string {
	var texts []string
	for _, m := range w.Chat.Messages() {
		texts = append(texts, Text(m.Card))
	}
	return strings.Join(texts, "\n")
}

// WantChat fails unless the chat shows each text.
func (w *World) WantChat(texts ...string) {
	w.T.Helper()
	for _, text := range texts {
		if all := w.Transcript(); !strings.Contains(all, text) {
			w.T.Fatalf("the chat lacks %q:\n%s", text, all)
		}
	}
}

// WantNoChat fails if the chat shows any of the texts.
func (w *World) WantNoChat(texts ...string) {
	w.T.Helper()
	for _, text := range texts {
		if all := w.Transcript(); strings.Contains(all, text) {
			w.T.Fatalf("the chat shows %q:\n%s", text, all)
		}
	}
}
