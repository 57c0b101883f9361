// Package slack shows cards in Slack, and hears people by Socket Mode or signed HTTP.
//
// Text travels as rich text or plain text, which Slack does not parse, so
// nothing from an alert or the model can format, link or ping.
package slack

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"

	slackgo "github.com/slack-go/slack"

	"deputy/bot/chat"
	"deputy/internal/redact"
)

// Config is the slack section of the configuration.
type Config struct {
	BotToken redact.Secret `yaml:"bot_token"`
	// AppToken turns on Socket Mode.
	AppToken redact.Secret `yaml:"app_token"`
	// SigningSecret turns on the HTTP endpoints.
	SigningSecret redact.Secret `yaml:"signing_secret"`
	// Channel is the id of the default channel.
	Channel string `yaml:"channel"`
	// APIURL defaults to https://slack.com/api/.
	APIURL string `yaml:"api_url"`
	// RateLimit is posts and edits a second in a channel that Slack has throttled. The default is 1.
	RateLimit float64 `yaml:"rate_limit"`
	// Command is the slash command's name. The default is incident.
	Command string `yaml:"-"`
}

// A Chat is one Slack app in one workspace.
type Chat struct {
	config    Config
	log       *slog.Logger
	client    *http.Client
	api       *slackgo.Client
	limiter   *chat.Limiter
	desk      *chat.Desk
	connected atomic.Bool
}

var channelID = regexp.MustCompile(`^[CGD][A-Z0-9]+$`)

// New checks the configuration. It does not use the network.
func New(c Config, log *slog.Logger) (*Chat, error) {
	c.APIURL = strings.TrimRight(cmp.Or(c.APIURL, slackgo.APIURL), "/") + "/"
	c.Command = commandName(c.Command)
	for _, s := range []*redact.Secret{&c.BotToken, &c.AppToken, &c.SigningSecret} {
		*s = redact.Secret(strings.TrimSpace(s.Reveal()))
	}
	switch {
	case c.BotToken == "" || strings.HasPrefix(c.BotToken.Reveal(), "xapp-"):
		return nil, errors.New("slack.bot_token must be the Bot User OAuth Token, which starts with xoxb-")
	case c.AppToken == "" && c.SigningSecret == "":
		return nil, errors.New("slack needs app_token for Socket Mode, or signing_secret for HTTP; without one no button works")
	case strings.HasPrefix(c.AppToken.Reveal(), "xoxb-"):
		return nil, errors.New("slack.app_token must be an app-level token, which starts with xapp-")
	case !channelID.MatchString(c.Channel):
		return nil, errors.New("slack.channel must be a channel id such as C0123456789, shown at the foot of the channel's details")
	case !chat.WebURL(c.APIURL):
		return nil, errors.New("slack.api_url must start with http:// or https:// and name a host")
	case !(c.RateLimit >= 0):
		return nil, errors.New("slack.rate_limit must be a positive number of messages a second")
	}
	log = cmp.Or(log, slog.Default())
	client := chat.NewClient()
	return &Chat{
		config: c, log: log, client: client,
		api: slackgo.New(c.BotToken.Reveal(), slackgo.OptionAPIURL(c.APIURL), slackgo.OptionHTTPClient(client),
			slackgo.OptionAppLevelToken(c.AppToken.Reveal())),
		limiter: chat.NewLimiter(cmp.Or(c.RateLimit, 1)),
		desk:    chat.NewDesk(log),
	}, nil
}

func commandName(name string) string { return cmp.Or(strings.TrimPrefix(name, "/"), "incident") }

// Platform is slack.
func (c *Chat) Platform() string { return "slack" }

// Connected is false while Socket Mode is configured and down.
func (c *Chat) Connected() bool { return c.config.AppToken == "" || c.connected.Load() }
