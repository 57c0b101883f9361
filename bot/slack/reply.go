package slack

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	slackgo "github.com/slack-go/slack"

	"deputy/bot/chat"
	"deputy/internal/remote"
)

// Slack drops an acknowledgement of 20 KB without a word.
const maxAck = 18 << 10

// A responder answers one request. Its ack writes to whichever transport brought it.
type responder struct {
	*Chat
	in  *incoming
	ack func(body []byte) error
}

// serve returns once the payload is acknowledged.
func (c *Chat) serve(h chat.Handler, p payload, ack func([]byte) error) {
	if in := p.request(); in != nil && in.User.ID != "" {
		c.desk.Serve(h, in.Request, responder{c, in, ack})
	} else if err := ack(nil); err != nil {
		c.log.Warn("slack: acknowledging failed", "error", err)
	}
}

func (r responder) Answer(ctx context.Context, reply chat.Reply) error {
	if reply.Card != nil && reply.Form == nil && r.in.Kind == chat.Command {
		if body, err := r.private(*reply.Card); err == nil && len(body) < maxAck {
			return r.ack(body)
		}
	}
	err := r.ack(nil)
	if reply.Form != nil {
		view, failed := modal(*reply.Form, r.in.Place, r.in.responseURL)
		if failed == nil {
			_, failed = r.api.OpenViewContext(ctx, r.in.trigger, view)
		}
		if failed != nil {
			err, reply.Card = errors.Join(err, explain(failed)), chat.Notice("The form did not open. Try again.")
		}
	}
	return errors.Join(err, r.FollowUp(ctx, reply.Card))
}

func (r responder) Defer(context.Context) error { return r.ack(nil) }

// FollowUp prefers the response URL, which also works where the bot is not a member.
func (r responder) FollowUp(ctx context.Context, card *chat.Card) error {
	if card == nil || r.respond(ctx, *card) == nil {
		return nil
	}
	options := render(inline(*card), "").options()
	if r.in.Place.Thread != "" {
		options = append(options, slackgo.MsgOptionTS(r.in.Place.Thread))
	}
	_, err := r.api.PostEphemeralContext(ctx, r.in.Place.Channel, r.in.User.ID, options...)
	return explain(err)
}

func (r responder) respond(ctx context.Context, card chat.Card) error {
	if !r.isSlack(r.in.responseURL) {
		return errors.New("no response URL")
	}
	body, err := r.private(card)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.in.responseURL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	answer, err := remote.Do(r.client, req)
	if err != nil {
		return err
	}
	return answer.Close()
}

// isSlack reports whether an address is at api_url's host, or at the hooks host beside it.
func (c *Chat) isSlack(address string) bool {
	u, err := url.Parse(address)
	api, _ := url.Parse(c.config.APIURL)
	return err == nil && u.Scheme == api.Scheme && strings.TrimPrefix(u.Host, "hooks.") == api.Host
}

func (r responder) private(card chat.Card) ([]byte, error) {
	return json.Marshal(struct {
		message
		Type   string `json:"response_type"`
		Thread string `json:"thread_ts,omitempty"`
		// Left out, each of these would be taken as true.
		Replace     bool `json:"replace_original"`
		Markdown    bool `json:"mrkdwn"`
		UnfurlLinks bool `json:"unfurl_links"`
		UnfurlMedia bool `json:"unfurl_media"`
	}{message: render(inline(card), ""), Type: slackgo.ResponseTypeEphemeral, Thread: r.in.Place.Thread})
}

// inline shows a file as text, because a private reply cannot carry one.
func inline(card chat.Card) chat.Card {
	if f := card.File; f != nil {
		text := f.Alt
		if strings.HasSuffix(f.Name, ".md") {
			text = string(f.Data)
		}
		card.Blocks = append(slices.Clip(card.Blocks), chat.Block{Kind: chat.Preformatted, Heading: f.Name, Lines: []chat.Line{{chat.T(text)}}})
	}
	return card
}
