package bot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

const (
	// callTimeout is well inside a lease, so a paused replica's post cannot land after its successor's.
	callTimeout = 8 * time.Second
	// routineEvery is the least time between two edits that change nothing important.
	routineEvery = 10 * time.Second
)

// A sent is a message's row: what the platform shows, as far as Deputy knows.
type sent struct {
	Key       string    `db:"key"`
	Nonce     string    `db:"nonce"`
	Channel   string    `db:"channel"`
	Thread    string    `db:"thread"` // for the headline, the thread under it
	MessageID string    `db:"message_id"`
	Hash      string    `db:"hash"`
	Gist      string    `db:"gist"`
	SentAt    time.Time `db:"sent_at"`
}

// A courier brings one incident's messages on one platform up to date.
type courier struct {
	*Bot
	to   Destination
	view *agent.View
	sent map[string]*sent
}

func (b *Bot) deliver(ctx context.Context, to Destination, id incident.ID) (time.Time, error) {
	view, err := b.Agent.Incident(ctx, policy.Operator, id)
	if err != nil {
		return time.Time{}, err
	}
	var rows []*sent
	if err := b.db.DB.SelectContext(ctx, &rows, `
		SELECT key, nonce, channel, thread, message_id, hash, gist, sent_at FROM messages
		WHERE incident_id = $1 AND platform = $2`, id, to.Platform()); err != nil {
		return time.Time{}, err
	}
	c := &courier{b, to, view, map[string]*sent{}}
	for _, row := range rows {
		c.sent[row.Key] = row
	}
	place := seat{to.Platform(), b.channelFor(to, view.Incident, view.Alerts), id}
	if b.turns.yields(place, c.rank(), b.db.Now()) {
		return b.turns.wait(place, c.rank(), b.db.Now().Add(time.Second)), nil
	}
	again, err := c.converge(ctx, b.painter(view, to.Platform()).thread())
	if limited, ok := errors.AsType[*chat.Limited](err); ok {
		return b.turns.wait(place, c.rank(), b.db.Now().Add(limited.After)), nil
	}
	return again, err
}

// rank puts a headline or an approval card that is not yet shown before anything routine, and then the severe first.
func (c *courier) rank() int {
	rank := c.view.Severity.Rank()
	if fix := c.view.LastFix(); c.posted(headlineKey) && (fix == nil || fix.State != agent.Pending || c.posted(proposalKey(fix))) {
		rank += 4
	}
	return rank
}

func (c *courier) posted(key string) bool { return c.sent[key] != nil && c.sent[key].MessageID != "" }

// converge sends what is missing or out of date, and returns when there will next be something to send.
func (c *courier) converge(ctx context.Context, wanted []message) (again time.Time, err error) {
	if err := c.openThread(ctx, wanted[0]); err != nil {
		return again, err
	}
	if c.view.Open() {
		again = nextTick(c.view.StartedAt, c.db.Now())
	}
	var failed error
	for _, m := range c.plan(wanted) {
		row := c.sent[m.key]
		switch {
		case !c.posted(m.key):
			err = c.post(ctx, m, chat.Place{Channel: c.sent[headlineKey].Channel, Thread: c.sent[headlineKey].Thread})
		case row.Gist != m.gist || c.db.Now().Sub(row.SentAt) >= routineEvery:
			err = c.edit(ctx, m, row)
		default:
			if due := row.SentAt.Add(routineEvery); again.IsZero() || due.Before(again) {
				again = due
			}
			continue
		}
		if errors.Is(err, chat.ErrGone) {
			return c.db.Now(), c.forget(ctx, m)
		}
		if _, limited := errors.AsType[*chat.Limited](err); limited || errors.Is(err, context.DeadlineExceeded) {
			return again, err
		}
		// A message that the platform keeps refusing must not hold back the ones after it.
		if failed = cmp.Or(failed, err); err != nil && store.Attempt(ctx) < 3 {
			break
		}
	}
	return again, failed
}

// plan orders the work: new messages as they happened, then edits, then files.
// Behind a backlog, the card that wants a decision goes first.
func (c *courier) plan(wanted []message) []message {
	var posts, edits, files []message
	for _, m := range wanted {
		switch {
		case m.file != nil && !c.posted(m.key):
			files = append(files, m)
		case !c.posted(m.key):
			posts = append(posts, m)
		case m.file == nil && c.sent[m.key].Hash != hash(m.card):
			edits = append(edits, m)
		}
	}
	if i := slices.IndexFunc(posts, func(m message) bool { return m.urgent }); i > 2 {
		posts = slices.Concat(posts[i:i+1], posts[:i], posts[i+1:])
	}
	slices.Reverse(edits) // the newest cards hold the buttons
	return slices.Concat(posts, edits, files)
}

func (c *courier) openThread(ctx context.Context, headline message) error {
	if !c.posted(headlineKey) {
		channel := c.channelFor(c.to, c.view.Incident, c.view.Alerts)
		err := c.post(ctx, headline, chat.Place{Channel: channel})
		if errors.Is(err, chat.ErrChannel) && channel != c.to.Channel {
			c.db.Log.Error("cannot post in a routed channel; using the default", "channel", channel, "error", err)
			err = c.post(ctx, headline, chat.Place{Channel: c.to.Channel})
		}
		if err != nil {
			return err
		}
	}
	row := c.sent[headlineKey]
	if row.Thread != "" {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	thread, err := c.to.OpenThread(call, row.Channel, row.MessageID, c.view.ID.String()+" "+c.view.Title)
	if errors.Is(err, chat.ErrGone) {
		return cmp.Or(c.forget(ctx, headline), err)
	} else if err != nil {
		return fmt.Errorf("open a thread: %w", err)
	}
	row.Thread = thread
	return c.save(ctx, row)
}
