package slack

import (
	"encoding/json"
	"net/http"
	"net/url"

	slackgo "github.com/slack-go/slack"

	"deputy/bot/chat"
)

// Routes returns the three endpoints, if there is a signing secret.
func (c *Chat) Routes(h chat.Handler) map[string]http.Handler {
	if c.config.SigningSecret == "" {
		return nil
	}
	return map[string]http.Handler{
		"POST /slack/commands": c.signed(h, func(body []byte) (payload, error) {
			f, err := url.ParseQuery(string(body))
			return &command{
				Team: f.Get("team_id"), User: f.Get("user_id"), Name: f.Get("user_name"), Channel: f.Get("channel_id"),
				Text: f.Get("text"), Trigger: f.Get("trigger_id"), ResponseURL: f.Get("response_url"),
			}, err
		}),
		"POST /slack/interactions": c.signed(h, func(body []byte) (payload, error) {
			f, err := url.ParseQuery(string(body))
			if err != nil {
				return nil, err
			}
			return decode("interactive", []byte(f.Get("payload")))
		}),
		"POST /slack/events": c.signed(h, func(body []byte) (payload, error) { return decode("events_api", body) }),
	}
}

func (c *Chat) signed(h chat.Handler, parse func(body []byte) (payload, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := chat.ReadBody(w, r)
		if !ok {
			return
		}
		verifier, err := slackgo.NewSecretsVerifier(r.Header, c.config.SigningSecret.Reveal())
		if err == nil {
			_, err = verifier.Write(body)
		}
		if err != nil || verifier.Ensure() != nil {
			http.Error(w, "the signature is missing, wrong or over five minutes old", http.StatusUnauthorized)
			return
		}
		p, err := parse(body)
		if err != nil {
			c.log.Warn("slack: unreadable request", "path", r.URL.Path, "error", err)
			http.Error(w, "the body is not a Slack payload", http.StatusBadRequest)
			return
		}
		if e, ok := p.(*event); ok && e.Type == "url_verification" {
			challenge, _ := json.Marshal(map[string]string{"challenge": e.Challenge})
			_ = chat.Acknowledge(w, http.StatusOK, challenge)
			return
		}
		c.serve(h, p, func(body []byte) error { return chat.Acknowledge(w, http.StatusOK, body) })
	})
}
