package discord

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"deputy/bot/chat"
)

const (
	markWidth = 24
	epoch     = 1420070400000 // of ids, in Unix milliseconds
	aWeek     = 10080         // minutes, the longest that a quiet thread stays open
)

// mark spells a key's hash in invisible characters. A nonce stops a repeat for
// a few minutes only and is not kept in history, so this is what Find reads.
func mark(key string) string {
	h := fnv.New64a()
	h.Write([]byte(key))
	sum, runes := h.Sum64(), make([]rune, markWidth)
	for i := range runes {
		runes[i] = '\u2061' + rune(sum>>(2*i)&3)
	}
	return string(runes)
}

func target(at chat.Place) string { return "channels/" + cmp.Or(at.Thread, at.Channel) }

// Post sends a message. A post to an archived thread reopens it.
func (c *Chat) Post(ctx context.Context, p chat.Post) (string, error) {
	m := render(p.Card)
	if embed := m.Embeds[0]; p.Key != "" {
		m.Nonce, m.EnforceNonce = p.Key, true
		if embed.Title != "" {
			embed.Title += mark(p.Key)
		} else {
			embed.Description += mark(p.Key)
		}
	}
	var posted struct{ ID string }
	path := target(p.Place) + "/messages"
	err := c.do(ctx, call{"POST", path, m, &posted, path})
	return posted.ID, explain(err, p.Place)
}

// Edit replaces a message, and reopens its thread if that was archived.
func (c *Chat) Edit(ctx context.Context, at chat.Place, message string, card chat.Card) error {
	if at.Thread == message { // the message that a thread hangs from is in the parent channel
		at.Thread = ""
	}
	card.File = nil
	m := render(card)
	m.Mentions.Users = nil
	edit := call{method: "PATCH", path: target(at) + "/messages/" + message, in: m, allowance: target(at) + "/edits"}
	err := c.do(ctx, edit)
	if code(err) == discordgo.ErrCodePerformedOperationOnArchivedThread {
		if err = c.do(ctx, call{method: "PATCH", path: target(at), in: discordgo.ChannelEdit{Archived: new(false)}}); err == nil {
			err = c.send(ctx, edit)
		}
	}
	return explain(err, at)
}

// OpenThread starts the message's thread, which takes the message's id.
func (c *Chat) OpenThread(ctx context.Context, channel, message, name string) (string, error) {
	err := c.do(ctx, call{
		method: "POST", path: "channels/" + channel + "/messages/" + message + "/threads", allowance: "channels/" + channel + "/threads",
		in: struct {
			Name    string `json:"name"`
			Archive int    `json:"auto_archive_duration"`
		}{chat.Label(name, 100, "Incident"), aWeek},
	})
	if err != nil && code(err) != discordgo.ErrCodeThreadAlreadyCreatedForThisMessage {
		return "", explain(err, chat.Place{})
	}
	return message, nil
}

// Find reads the channel or thread back to since, looking for the post's key.
func (c *Chat) Find(ctx context.Context, p chat.Post, since time.Time) (string, error) {
	self, err := c.user(ctx)
	if err != nil {
		return "", err
	}
	// The minute allows for a difference between the clocks.
	after, want := fmt.Sprint(max(0, since.Add(-time.Minute).UnixMilli()-epoch)<<22), mark(p.Key)
	for {
		var page []struct {
			ID     string
			Author struct{ ID string }
			Embeds []struct{ Title, Description string }
		}
		if err := c.do(ctx, call{method: "GET", path: target(p.Place) + "/messages?limit=100&after=" + after, out: &page}); err != nil {
			return "", explain(err, p.Place)
		}
		for _, m := range page {
			if m.Author.ID == self.ID && len(m.Embeds) > 0 && strings.HasSuffix(cmp.Or(m.Embeds[0].Title, m.Embeds[0].Description), want) {
				return m.ID, nil
			}
		}
		if len(page) < 100 {
			return "", nil
		}
		after = page[0].ID // newest first
	}
}
