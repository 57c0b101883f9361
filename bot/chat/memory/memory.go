// Package memory is a chat that keeps its messages in the process, for the
// evaluation and for tests. Any goroutine may read it or make it fail.
package memory

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"deputy/bot/chat"
)

// A Message is a post as it now stands. A thread's id is that of its first message.
type Message struct {
	ID    string
	Key   string
	Place chat.Place
	Card  chat.Card
	Edits int
	// ThreadName is set once a thread is opened under the message.
	ThreadName string
}

// An Op is a method that can be made to fail.
type Op int

const (
	Post Op = iota
	Edit
	Find
	OpenThread
)

// A Failure makes calls of one method return an error, such as a *chat.Limited or chat.ErrGone.
type Failure struct {
	Op  Op
	Err error
	// After lets the call take effect first, as when the answer is lost.
	After bool
	// Times is how many calls fail. Zero is one, and a negative number is all.
	Times int
}

// A Chat is an in-memory chat.Chat.
type Chat struct {
	platform string

	mu       sync.Mutex
	messages []Message
	deleted  map[string]bool
	failures []Failure
}

// New returns an empty chat that goes by a platform's name.
func New(platform string) *Chat { return &Chat{platform: platform, deleted: map[string]bool{}} }

// Messages returns the messages that exist, oldest first.
func (c *Chat) Messages() []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.messages), func(m Message) bool { return c.deleted[m.ID] })
}

// Message returns one message, if it exists.
func (c *Chat) Message(id string) (Message, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.message(id); m != nil {
		return *m, true
	}
	return Message{}, false
}

// Fail queues a failure.
func (c *Chat) Fail(f Failure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures = append(c.failures, f)
}

// Delete removes a message, as a person might. Edits of it, and posts in its thread, then give chat.ErrGone.
func (c *Chat) Delete(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deleted[id] = true
}

func (c *Chat) message(id string) *Message {
	n, err := strconv.Atoi(id)
	if err != nil || n < 1 || n > len(c.messages) || c.deleted[id] {
		return nil
	}
	return &c.messages[n-1]
}

// call runs effect under the lock, with the next failure of op before or after it.
func (c *Chat) call(ctx context.Context, op Op, effect func() (string, error)) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.failures, func(f Failure) bool { return f.Op == op })
	if i < 0 {
		return effect()
	}
	f := c.failures[i]
	if f.Times > 1 {
		c.failures[i].Times--
	} else if f.Times >= 0 {
		c.failures = slices.Delete(c.failures, i, i+1)
	}
	if f.After {
		if _, err := effect(); err != nil {
			return "", err
		}
	}
	return "", f.Err
}

// Platform is the name given to New.
func (c *Chat) Platform() string { return c.platform }

// Post adds a message. Like Slack, it does not notice a repeated key.
func (c *Chat) Post(ctx context.Context, p chat.Post) (string, error) {
	return c.call(ctx, Post, func() (string, error) {
		if p.Place.Thread != "" && c.message(p.Place.Thread) == nil {
			return "", chat.ErrGone
		}
		id := strconv.Itoa(len(c.messages) + 1)
		c.messages = append(c.messages, Message{ID: id, Key: p.Key, Place: p.Place, Card: p.Card})
		return id, nil
	})
}

// Find returns the message with the post's key and place.
func (c *Chat) Find(ctx context.Context, p chat.Post, _ time.Time) (string, error) {
	return c.call(ctx, Find, func() (string, error) {
		for _, m := range c.messages {
			if m.Key == p.Key && m.Place == p.Place && !c.deleted[m.ID] {
				return m.ID, nil
			}
		}
		return "", nil
	})
}

// Edit replaces a message's card.
func (c *Chat) Edit(ctx context.Context, _ chat.Place, message string, card chat.Card) error {
	_, err := c.call(ctx, Edit, func() (string, error) {
		m := c.message(message)
		if m == nil {
			return "", chat.ErrGone
		}
		m.Card = card
		m.Edits++
		return "", nil
	})
	return err
}

// OpenThread returns the message's own id.
func (c *Chat) OpenThread(ctx context.Context, _, message, name string) (string, error) {
	return c.call(ctx, OpenThread, func() (string, error) {
		m := c.message(message)
		if m == nil {
			return "", chat.ErrGone
		}
		m.ThreadName = name
		return message, nil
	})
}

// Routes is empty: requests go straight to the handler.
func (c *Chat) Routes(chat.Handler) map[string]http.Handler { return nil }

// Run waits for ctx to end.
func (c *Chat) Run(ctx context.Context, _ chat.Handler) error {
	<-ctx.Done()
	return nil
}

// Connected is always true.
func (c *Chat) Connected() bool { return true }

// Check has nothing to try.
func (c *Chat) Check(context.Context, []string) error { return nil }
