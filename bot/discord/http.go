package discord

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/bwmarrin/discordgo"

	"deputy/bot/chat"
)

// Routes returns the interactions endpoint, if there is a public key.
func (c *Chat) Routes(h chat.Handler) map[string]http.Handler {
	if len(c.key) == 0 {
		return nil
	}
	return map[string]http.Handler{"POST /discord/interactions": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := chat.ReadBody(w, r)
		if !ok {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		signedAt, err := strconv.ParseInt(r.Header.Get("X-Signature-Timestamp"), 10, 64)
		if err != nil || time.Since(time.Unix(signedAt, 0)).Abs() > 5*time.Minute || !discordgo.VerifyInteraction(r, c.key) {
			http.Error(w, "the signature is missing, wrong or over five minutes old", http.StatusUnauthorized)
			return
		}
		var i interaction
		if err := json.Unmarshal(body, &i); err != nil {
			c.log.Warn("discord: unreadable interaction", "error", err)
			http.Error(w, "the body is not a Discord interaction", http.StatusBadRequest)
			return
		}
		ack := func(_ context.Context, first response) error {
			body, err := json.Marshal(first)
			if err != nil {
				return err
			}
			return chat.Acknowledge(w, http.StatusOK, body)
		}
		if i.Type == discordgo.InteractionPing {
			_ = ack(r.Context(), response{Type: discordgo.InteractionResponsePong})
			return
		}
		c.serve(h, &i, ack)
	})}
}
