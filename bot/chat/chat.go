package chat

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// A Place is a channel, or a thread in it.
type Place struct {
	Channel string
	Thread  string
}

// A Post is one new message.
type Post struct {
	Place Place
	// Key is unique to this message, and at most 25 characters. The adapter sends
	// it along so that Find can recognise the message.
	Key  string
	Card Card
}

// A Chat shows incidents to people, and hears what they say. No method retries
// a write or waits out a rate limit: it returns a *Limited and the bot plans around it.
type Chat interface {
	// Platform is slack, discord or terminal.
	Platform() string
	// Post returns the new message's id.
	Post(ctx context.Context, p Post) (string, error)
	// Find looks for a post whose outcome is unknown. It returns "" if there is none.
	Find(ctx context.Context, p Post, since time.Time) (string, error)
	// Edit replaces a message. Its mentions ping nobody again.
	Edit(ctx context.Context, at Place, message string, c Card) error
	// OpenThread returns the thread under a message, and makes it if need be.
	OpenThread(ctx context.Context, channel, message, name string) (string, error)
	// Routes returns the signed HTTP endpoints by pattern, such as "POST /slack/events".
	// There are none without a secret.
	Routes(h Handler) map[string]http.Handler
	// Run keeps the socket connected, if one is configured, until ctx ends. It then
	// waits for the requests in hand.
	Run(ctx context.Context, h Handler) error
	// Connected is false while a configured socket is down.
	Connected() bool
	// Check tries the credentials, permissions and channels. Its error names each mend.
	Check(ctx context.Context, channels []string) error
}

// Limited says that nothing was sent, and when to try again.
type Limited struct{ After time.Duration }

func (l *Limited) Error() string { return fmt.Sprintf("rate limited for %s", l.After) }

// ErrGone says that someone deleted the message or its thread.
var ErrGone = errors.New("the message is gone")

// ErrChannel says that the channel does not exist, or that the bot may not write there.
var ErrChannel = errors.New("the bot cannot write to the channel")

// A RequestKind is what a person did.
type RequestKind int

const (
	Command RequestKind = iota // the slash command; Text follows its name
	Mention                    // Text is the message without the mention
	Click                      // a button, after any confirmation, or a menu, with its value in Text
	Submit                     // a form
	Save                       // the "Save to timeline" message action; Text and Author are the message's
)

// A User is who the platform says is acting. Name is for display and grants nothing.
type User struct {
	Platform  string
	Workspace string // Slack's team id; empty on Discord, whose user ids are global
	ID        string
	Name      string
}

// A Request is one thing that a person did. Text is as they typed it, with the
// platform's escaping and link rewriting undone. A mentioned user reads <@ID>.
type Request struct {
	// ID is the same when the platform delivers the request again, to any replica.
	ID     string
	Kind   RequestKind
	User   User
	Place  Place
	Text   string
	Author string
	Verb   string
	Target string            // the id of the button, menu or form
	Values map[string]string // a form's answers by field name
}

// A Reply goes to the person alone. The zero Reply only acknowledges.
type Reply struct {
	Card *Card
	Form *Form // only in answer to a Command or a Click
	// Repeat says that another delivery of this request has the real reply.
	Repeat bool
}

// A Handler answers requests. An adapter waits up to two seconds for it, so that
// an acknowledged request is normally already committed. Past that the adapter
// acknowledges, lets the handler finish, and sends the reply as a follow-up.
type Handler interface {
	Handle(ctx context.Context, r Request) Reply
}

// HandlerFunc makes a Handler of a function.
type HandlerFunc func(ctx context.Context, r Request) Reply

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, r Request) Reply { return f(ctx, r) }
