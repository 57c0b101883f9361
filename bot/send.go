package bot

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"deputy/bot/chat"
	"deputy/internal/store"
)

// post records the intent first. If an earlier try left one, the message may exist, so it is looked for.
func (c *courier) post(ctx context.Context, m message, at chat.Place) (err error) {
	if m.file != nil {
		if m.card.File = m.file(ctx); m.card.File == nil {
			return c.save(ctx, &sent{Key: m.key, MessageID: "none"})
		}
	}
	row, tried := c.sent[m.key]
	if tried {
		if found, err := c.find(ctx, m, row); err != nil || found {
			return err
		}
	} else {
		row = &sent{Key: m.key, Nonce: rand.Text()[:24]}
	}
	outdated := tried && m.file == nil && row.Hash != hash(m.card)
	row.Channel, row.Thread, row.Hash, row.Gist = at.Channel, at.Thread, hash(m.card), m.gist
	if err := c.save(ctx, row); err != nil {
		return err
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	row.MessageID, err = c.to.Post(call, chat.Post{Place: at, Key: row.Nonce, Card: m.card})
	if _, limited := errors.AsType[*chat.Limited](err); limited && !tried || errors.Is(err, chat.ErrChannel) {
		delete(c.sent, m.key) // nothing was sent, so there will be nothing to look for
		return cmp.Or(c.remove(ctx, m.key), err)
	} else if err != nil {
		return fmt.Errorf("post %s: %w", m.key, err)
	}
	if err := c.save(ctx, row); err != nil || !outdated {
		return err
	}
	return c.edit(ctx, m, row) // Discord answers a repeated nonce with the first message
}

func (c *courier) find(ctx context.Context, m message, row *sent) (bool, error) {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The platform keeps real time, whatever Deputy's clock says.
	since := time.Now().Add(-c.db.Now().Sub(row.SentAt) - time.Minute)
	id, err := c.to.Find(call, chat.Post{Place: chat.Place{Channel: row.Channel, Thread: row.Thread}, Key: row.Nonce, Card: m.card}, since)
	switch {
	case errors.Is(err, chat.ErrChannel) || errors.Is(err, chat.ErrGone) || err != nil && store.Attempt(ctx) > 10:
		return false, nil // a message shown twice is better than one never shown
	case err != nil || id == "":
		return false, err
	}
	row.MessageID = id
	if err := c.save(ctx, row); err != nil || m.file != nil || row.Hash == hash(m.card) {
		return true, err
	}
	return true, c.edit(ctx, m, row)
}

func (c *courier) edit(ctx context.Context, m message, row *sent) error {
	at := chat.Place{Channel: row.Channel, Thread: row.Thread}
	if m.key == headlineKey {
		at.Thread = ""
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := c.to.Edit(call, at, row.MessageID, m.card)
	if _, limited := errors.AsType[*chat.Limited](err); limited {
		return err
	} else if err != nil {
		row.Hash, row.Gist = "", "" // it may show either card now
		return cmp.Or(c.save(ctx, row), fmt.Errorf("edit %s: %w", m.key, err))
	}
	row.Hash, row.Gist = hash(m.card), m.gist
	return c.save(ctx, row)
}

// forget drops what someone deleted, so that it is posted anew. Without its headline or thread, that is everything.
func (c *courier) forget(ctx context.Context, m message) error {
	if m.key == headlineKey || !c.posted(m.key) {
		return c.remove(ctx, "")
	}
	return c.remove(ctx, m.key)
}

func (c *courier) remove(ctx context.Context, key string) error {
	return c.db.Tx(ctx, func(tx *store.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM messages WHERE incident_id = $1 AND platform = $2 AND $3 IN ('', key)`, c.view.ID, c.to.Platform(), key)
		return err
	})
}

func (c *courier) save(ctx context.Context, row *sent) error {
	row.SentAt, c.sent[row.Key] = c.db.Now(), row
	return c.db.Tx(ctx, func(tx *store.Tx) error {
		_, err := tx.ExecContext(ctx, `
			INSERT INTO messages VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
			ON CONFLICT (incident_id, platform, key) DO UPDATE SET channel = $5, thread = $6, message_id = $7, hash = $8, gist = $9, sent_at = $10`,
			c.view.ID, c.to.Platform(), row.Key, row.Nonce, row.Channel, row.Thread, row.MessageID, row.Hash, row.Gist, row.SentAt)
		return err
	})
}

func hash(card chat.Card) string {
	encoded, _ := json.Marshal(card) // a card is plain data
	return digest(string(encoded))
}

// digest is short enough for a button, whatever it stands for.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
