package chat

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"

	"deputy/internal/remote"
)

const (
	patience  = 2 * time.Second // of the three that a platform allows
	inHand    = 256
	handleFor = 10 * time.Minute // a Discord reply token lasts fifteen
	sendFor   = 10 * time.Second
	drainFor  = 15 * time.Second
)

// A Responder is the way back to the person who made one request.
type Responder interface {
	// Answer acknowledges the request with its reply.
	Answer(ctx context.Context, r Reply) error
	// Defer acknowledges a request whose reply is not ready.
	Defer(ctx context.Context) error
	// FollowUp sends the reply after Defer. The card is nil if there is nothing to say.
	FollowUp(ctx context.Context, c *Card) error
}

// A Desk runs handlers, a bounded number at once, and sees that each request is acknowledged in time.
type Desk struct {
	log   *slog.Logger
	slots *semaphore.Weighted
	life  context.Context
	end   context.CancelFunc
}

// NewDesk returns an open desk.
func NewDesk(log *slog.Logger) *Desk {
	life, end := context.WithCancel(context.Background())
	return &Desk{log, semaphore.NewWeighted(inHand), life, end}
}

// Serve returns once the request is acknowledged. A slow handler carries on behind it.
func (d *Desk) Serve(h Handler, r Request, to Responder) {
	if !d.slots.TryAcquire(1) {
		busy := Reply{Card: Notice("Deputy is busy or restarting, and did nothing. Try again in a moment.")}
		d.send(r, func(ctx context.Context) error { return to.Answer(ctx, busy) })
		return
	}
	done := make(chan Reply, 1)
	go func() { done <- d.handle(h, r) }()
	select {
	case reply := <-done:
		defer d.slots.Release(1)
		d.send(r, func(ctx context.Context) error { return to.Answer(ctx, reply) })
	case <-time.After(patience):
		d.send(r, to.Defer)
		go func() {
			defer d.slots.Release(1)
			reply := <-done
			if reply.Form != nil {
				reply.Card = Notice("The form took too long to open. Try again.")
			}
			d.send(r, func(ctx context.Context) error { return to.FollowUp(ctx, reply.Card) })
		}()
	}
}

func (d *Desk) handle(h Handler, r Request) (reply Reply) {
	defer func() {
		if cause := recover(); cause != nil {
			d.log.Error("chat handler panicked", "request", r.ID, "cause", cause, "stack", string(debug.Stack()))
			reply = Reply{Card: Notice("Something went wrong in Deputy. Check the incident's status before you try again.")}
		}
	}()
	ctx, cancel := context.WithTimeout(d.life, handleFor)
	defer cancel()
	reply = h.Handle(ctx, r)
	if r.Kind != Command && r.Kind != Click {
		reply.Form = nil
	}
	return reply
}

func (d *Desk) send(r Request, write func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), sendFor)
	defer cancel()
	if err := write(ctx); err != nil {
		d.log.Warn("a private reply was not delivered", "platform", r.User.Platform, "request", r.ID, "error", remote.WithoutURL(err))
	}
}

// Close turns new requests away, and waits for those in hand. It cancels any that outlast the wait.
func (d *Desk) Close() {
	defer d.end()
	defer time.AfterFunc(drainFor, d.end).Stop()
	ctx, cancel := context.WithTimeout(context.Background(), drainFor+sendFor)
	defer cancel()
	if d.slots.Acquire(ctx, inHand) != nil {
		d.log.Warn("chat requests were still running at shutdown")
	}
}
