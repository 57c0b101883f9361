package slack

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	slackgo "github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"deputy/bot/chat"
	"deputy/internal/remote"
)

// Run keeps Socket Mode connected. It returns early only if Slack refuses the app token.
func (c *Chat) Run(ctx context.Context, h chat.Handler) error {
	if c.config.AppToken == "" {
		<-ctx.Done()
		c.desk.Close()
		return nil
	}
	// The socket outlives ctx, to acknowledge the requests in hand.
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer c.connected.Store(false)
	defer context.AfterFunc(ctx, func() {
		c.desk.Close()
		// The library queues acknowledgements, and cannot say when they have left.
		time.AfterFunc(50*time.Millisecond, hangUp)
	})()
	socket := socketmode.New(c.api)
	ended := make(chan error, 1)
	go func() { ended <- socket.RunContext(life) }()
	for {
		select {
		case e := <-socket.Events:
			c.hear(life, socket, h, e)
		case err := <-ended:
			if life.Err() != nil {
				return nil
			}
			return fmt.Errorf("slack.app_token was refused (%w); make an app-level token with the scope connections:write", remote.WithoutURL(err))
		}
	}
}

func (c *Chat) hear(ctx context.Context, socket *socketmode.Client, h chat.Handler, e socketmode.Event) {
	switch e.Type {
	case socketmode.EventTypeHello:
		c.connected.Store(true)
	case socketmode.EventTypeConnecting:
		c.connected.Store(false)
	}
	var envelope struct {
		ID      string `json:"envelope_id"`
		Type    string
		Payload json.RawMessage
	}
	switch data := e.Data.(type) {
	case *slackgo.ConnectionErrorEvent:
		c.log.Warn("slack: cannot connect", "error", remote.WithoutURL(data.ErrorObj), "retry_in", data.Backoff)
	case *socketmode.ErrorBadMessage:
		// What the library's types cannot hold, ours usually can.
		if err := json.Unmarshal(data.Message, &envelope); err != nil {
			c.log.Warn("slack: unreadable envelope", "error", err)
		}
	}
	if e.Request != nil {
		envelope.ID, envelope.Type, envelope.Payload = e.Request.EnvelopeID, e.Request.Type, e.Request.Payload
	}
	if envelope.ID == "" {
		return
	}
	p, err := decode(envelope.Type, envelope.Payload)
	if err != nil {
		c.log.Warn("slack: unreadable payload", "type", envelope.Type, "error", err)
		p = &event{}
	}
	go c.serve(h, p, func(body []byte) error {
		if body == nil {
			return socket.AckCtx(ctx, envelope.ID, nil)
		}
		return socket.AckCtx(ctx, envelope.ID, json.RawMessage(body))
	})
}

func decode(kind string, raw []byte) (payload, error) {
	var p payload = &event{}
	switch kind {
	case socketmode.RequestTypeSlashCommands:
		p = &command{}
	case socketmode.RequestTypeInteractive:
		p = &interaction{}
	}
	return p, json.Unmarshal(raw, p)
}
