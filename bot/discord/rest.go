package discord

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/bwmarrin/discordgo"

	"deputy/bot/chat"
	"deputy/internal/remote"
)

// A call is one request to the REST API.
type call struct {
	method, path string
	in, out      any
	// allowance names the limiter's channel that the call draws on, if any.
	allowance string
}

func (c *Chat) do(ctx context.Context, r call) error {
	if r.allowance == "" {
		return c.send(ctx, r)
	}
	return c.limiter.Do(r.allowance, func() error { return c.send(ctx, r) })
}

func (c *Chat) send(ctx context.Context, r call) (err error) {
	kind, body := "application/json", []byte(nil)
	if m, ok := r.in.(message); ok && m.file != nil {
		kind, body, err = discordgo.MultipartBodyWithJSON(m, []*discordgo.File{{Name: m.Attachments[0].Filename, Reader: bytes.NewReader(m.file)}})
	} else if r.in != nil {
		body, err = json.Marshal(r.in)
	}
	if err != nil {
		return err
	}
	// The session's own buckets sleep, and are never freed. This one only reads the answer's headers.
	headers := discordgo.NewRatelimiter()
	bucket := headers.LockBucket("")
	answer, err := c.api.RequestWithLockedBucket(r.method, discordgo.EndpointAPI+r.path, kind, body, bucket, 0, discordgo.WithContext(ctx))
	if wait := headers.GetWaitTime(bucket, 1); wait > 0 && r.allowance != "" {
		c.limiter.Hold(r.allowance, wait)
	}
	if err != nil {
		return fmt.Errorf("discord: %w", remote.WithoutURL(err))
	}
	if r.out == nil {
		return nil
	}
	return json.Unmarshal(answer, r.out)
}

// code returns the JSON error code of a refusal, or 0.
func code(err error) int {
	if refusal, ok := errors.AsType[*discordgo.RESTError](err); ok && refusal.Message != nil {
		return refusal.Message.Code
	}
	return 0
}

// explain gives Discord's errors the meanings that the bot acts on.
func explain(err error, at chat.Place) error {
	switch n := code(err); {
	case n == discordgo.ErrCodeUnknownMessage, n == discordgo.ErrCodeThreadIsLocked, n == discordgo.ErrCodeUnknownChannel && at.Thread != "":
		return fmt.Errorf("%w: %w", chat.ErrGone, err)
	case n == discordgo.ErrCodeUnknownChannel, n == discordgo.ErrCodeMissingAccess, n == discordgo.ErrCodeMissingPermissions:
		return fmt.Errorf("%w: %w", chat.ErrChannel, err)
	}
	return err
}

// user returns the bot's own account.
func (c *Chat) user(ctx context.Context) (*discordgo.User, error) {
	if self := c.self.Load(); self != nil {
		return self, nil
	}
	self := new(discordgo.User)
	if err := c.do(ctx, call{method: "GET", path: "users/@me", out: self}); err != nil {
		return nil, err
	}
	c.self.Store(self)
	return self, nil
}
