// Package chattest is what the fakes of Slack and Discord share, so that one
// test can run on either platform and either transport.
package chattest

import (
	"slices"
	"sync"
	"testing"
	"time"

	"deputy/internal/rig"
)

// A Transport is how the platform reaches the bot.
type Transport string

const (
	Socket Transport = "socket"
	HTTP   Transport = "http"
)

// A Platform is a fake chat service. Each action returns once the bot has acknowledged it.
type Platform interface {
	// Name is slack or discord.
	Name() string
	// Config is the platform's section of deputy.yaml. It ends inside the section.
	Config() string
	Channel() string
	// Core has the messages, the faults, and the bot's address and sockets.
	Core() *Server
	// User returns the same account for the same name.
	User(name string) User

	Command(u User, text string) *Answer
	// Mention addresses the bot in a thread, or in the channel if thread is empty.
	Mention(u User, thread, text string) *Answer
	// Click presses a button of m as m stood when it was listed, and confirms if asked.
	Click(u User, m Message, label string) *Answer
	Choose(u User, m Message, label string) *Answer
	Submit(u User, f Form, values map[string]string) *Answer
	Save(u User, m Message) *Answer
	// Redeliver sends the last request again, unchanged, to the next replica.
	Redeliver() *Answer
}

// A User is an account. Workspace is empty on Discord.
type User struct{ Workspace, ID, Name string }

// A Message is what people see. Thread is the id of the message that it is under.
type Message struct {
	ID, Channel, Thread, Author string
	Text                        string
	Buttons, Choices            []Control
	Pinged, Links               []string
	Files                       []File
	Edits                       int
	Private                     bool
	// Raw is the platform's own JSON.
	Raw []byte
}

// A Control is a button, or one choice of a menu. Confirm is known only on Slack.
type Control struct{ Label, ID, Value, Confirm string }

// A File is an attachment.
type File struct {
	Name string
	Data []byte
}

// Has reports whether the message has the button.
func (m Message) Has(button string) bool {
	return slices.ContainsFunc(m.Buttons, func(c Control) bool { return c.Label == button })
}

// A Form is an open modal.
type Form struct {
	Title, State, Thread string
	Fields               []string
}

// An Answer is what one action brought its user.
type Answer struct {
	// Ack is how long the acknowledgement took.
	Ack time.Duration
	// Asked is the question that a click confirmed.
	Asked string

	t       testing.TB
	mu      sync.Mutex
	replies []Message
	form    *Form
}

// Add records a private reply.
func (a *Answer) Add(m Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	m.Private = true
	a.replies = append(a.replies, m)
}

// Open records a modal.
func (a *Answer) Open(f Form) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.form = &f
}

// Replies returns the private replies so far.
func (a *Answer) Replies() []Message {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.replies)
}

// Reply waits for a private reply, which may follow the acknowledgement, and returns the latest.
func (a *Answer) Reply() Message {
	a.t.Helper()
	rig.Eventually(a.t, "a private reply", func() bool { return len(a.Replies()) > 0 })
	all := a.Replies()
	return all[len(all)-1]
}

// Form waits for a modal.
func (a *Answer) Form() Form {
	a.t.Helper()
	var form *Form
	rig.Eventually(a.t, "a form", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		form = a.form
		return form != nil
	})
	return *form
}
