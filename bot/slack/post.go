package slack

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	slackgo "github.com/slack-go/slack"

	"deputy/bot/chat"
	"deputy/internal/remote"
)

const (
	eventType = "deputy_message"
	keyPrefix = "key:"
)

func (m message) options(more ...slackgo.MsgOption) []slackgo.MsgOption {
	return append(more, slackgo.MsgOptionText(m.Text, false), slackgo.MsgOptionBlocks(m.Blocks...), slackgo.MsgOptionParse(false),
		slackgo.MsgOptionDisableMarkdown(), slackgo.MsgOptionDisableLinkUnfurl(), slackgo.MsgOptionDisableMediaUnfurl())
}

// Post returns the message's ts or, for a card with a file, the file's id.
func (c *Chat) Post(ctx context.Context, p chat.Post) (id string, err error) {
	err = c.limiter.Do(p.Place.Channel, func() (err error) {
		if f := p.Card.File; f != nil && len(f.Data) > 0 {
			id, err = c.upload(ctx, p)
			return explain(err)
		}
		options := render(p.Card, "").options(slackgo.MsgOptionMetadata(
			slackgo.SlackMetadata{EventType: eventType, EventPayload: map[string]any{"key": p.Key}}))
		if p.Place.Thread != "" {
			options = append(options, slackgo.MsgOptionTS(p.Place.Thread))
		}
		_, id, err = c.api.PostMessageContext(ctx, p.Place.Channel, options...)
		return explain(err)
	})
	return id, err
}

func (c *Chat) upload(ctx context.Context, p chat.Post) (string, error) {
	f := p.Card.File
	name := chat.Label(f.Name, 200, "file")
	params := slackgo.UploadFileParameters{
		Reader: bytes.NewReader(f.Data), FileSize: len(f.Data), Filename: name, Title: name,
		Channel: p.Place.Channel, ThreadTimestamp: p.Place.Thread, Blocks: slackgo.Blocks{BlockSet: render(p.Card, p.Key).Blocks},
	}
	if strings.HasSuffix(name, ".png") {
		params.AltTxt = chat.Label(f.Alt, 1000, "")
	}
	file, err := c.api.UploadFileContext(ctx, params)
	if err != nil {
		return "", err
	}
	return file.ID, nil
}

// Edit replaces a message.
func (c *Chat) Edit(ctx context.Context, at chat.Place, message string, card chat.Card) error {
	return c.limiter.Do(at.Channel, func() error {
		_, _, _, err := c.api.UpdateMessageContext(ctx, at.Channel, message, render(card, "").options()...)
		return explain(err)
	})
}

// OpenThread has nothing to make: on Slack any message can be replied to.
func (c *Chat) OpenThread(_ context.Context, _, message, _ string) (string, error) {
	return message, nil
}

// A page holds only what Find reads. The library's message type fails on any
// block that it does not know, so one stranger's message would block delivery.
type page struct {
	slackgo.SlackResponse
	Messages []struct {
		TS       string
		Metadata struct {
			Type    string          `json:"event_type"`
			Payload json.RawMessage `json:"event_payload"`
		}
		Blocks []struct {
			ID string `json:"block_id"`
		}
		Files []struct{ ID string }
	}
}

// Find reads the channel or thread back to since, looking for the post's key.
func (c *Chat) Find(ctx context.Context, p chat.Post, since time.Time) (string, error) {
	// The minute allows for a difference between the clocks.
	method, query := "conversations.history", url.Values{
		"channel": {p.Place.Channel}, "include_all_metadata": {"1"}, "limit": {"200"},
		"oldest": {strconv.FormatInt(max(0, since.Unix()-60), 10)},
	}
	if p.Place.Thread != "" {
		method = "conversations.replies"
		query.Set("ts", p.Place.Thread)
	}
	for {
		found, err := c.read(ctx, method, query)
		if err != nil {
			return "", explain(err)
		}
		for _, m := range found.Messages {
			var payload struct{ Key string }
			if m.Metadata.Type == eventType && json.Unmarshal(m.Metadata.Payload, &payload) == nil && payload.Key == p.Key {
				return m.TS, nil
			}
			if len(m.Files) > 0 && len(m.Blocks) > 0 && m.Blocks[0].ID == keyPrefix+p.Key {
				return m.Files[0].ID, nil
			}
		}
		if found.ResponseMetadata.Cursor == "" {
			return "", nil
		}
		query.Set("cursor", found.ResponseMetadata.Cursor)
	}
}

func (c *Chat) read(ctx context.Context, method string, query url.Values) (page, error) {
	var p page
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.config.APIURL+method+"?"+query.Encode(), nil)
	if err != nil {
		return p, err
	}
	req.Header.Set("Authorization", "Bearer "+c.config.BotToken.Reveal())
	body, err := remote.Do(c.client, req)
	if err != nil {
		return p, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&p); err != nil {
		return p, err
	}
	return p, p.Err()
}

func code(err error) string {
	refusal, _ := errors.AsType[slackgo.SlackErrorResponse](err)
	return refusal.Err
}

// explain gives Slack's errors the meanings that the bot acts on.
func explain(err error) error {
	if err == nil {
		return nil
	}
	switch name := code(err); {
	case name == "ratelimited" || name == "rate_limited":
		return &chat.Limited{After: 5 * time.Second}
	case name == "message_not_found" || name == "thread_not_found" || name == "cannot_reply_to_message" ||
		name == "cant_update_message" || name == "edit_window_closed":
		return fmt.Errorf("slack: %s: %w", name, chat.ErrGone)
	case name == "channel_not_found" || name == "not_in_channel" || name == "is_archived" || name == "invalid_channel" ||
		name == "posting_to_channel_denied" || strings.HasPrefix(name, "restricted_action"):
		return fmt.Errorf("slack: %s: %w", name, chat.ErrChannel)
	}
	return fmt.Errorf("slack: %w", remote.WithoutURL(err))
}
