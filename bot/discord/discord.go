// Package discord shows cards in Discord, and hears people by gateway or signed HTTP.
//
// A card is one embed with its text escaped. Every write names the users it may
// ping, and none is retried here.
package discord

import (
	"cmp"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/bwmarrin/discordgo"

	"deputy/bot/chat"
	"deputy/internal/redact"
	"deputy/internal/remote"
)

// Config is the discord section of the configuration.
type Config struct {
	Token redact.Secret `yaml:"token"`
	// PublicKey turns on the HTTP endpoint in place of the gateway. Mentions are then not heard.
	PublicKey string `yaml:"public_key"`
	// Channel is the id of the default text channel.
	Channel string `yaml:"channel"`
	// APIURL defaults to https://discord.com/api/.
	APIURL string `yaml:"api_url"`
	// RateLimit is posts a second, and as many edits, in a channel or thread that Discord has throttled. The default is 1.
	RateLimit float64 `yaml:"rate_limit"`
	// Command is the slash command's name. The default is incident.
	Command string `yaml:"-"`
}

// A Chat is one Discord application.
type Chat struct {
	config    Config
	key       ed25519.PublicKey
	log       *slog.Logger
	client    *http.Client
	api       *discordgo.Session
	limiter   *chat.Limiter
	desk      *chat.Desk
	self      atomic.Pointer[discordgo.User]
	connected atomic.Bool
}

var (
	snowflake   = regexp.MustCompile(`^[1-9][0-9]{0,19}$`)
	commandName = regexp.MustCompile(`^[-_\p{Ll}\p{Lo}\p{N}]{1,32}$`)
)

// New checks the configuration. It does not use the network.
func New(c Config, log *slog.Logger) (*Chat, error) {
	c.APIURL = strings.TrimRight(cmp.Or(c.APIURL, "https://discord.com/api/"), "/") + "/"
	c.Command = cmp.Or(strings.TrimPrefix(c.Command, "/"), "incident")
	c.Token = redact.Secret(strings.TrimPrefix(strings.TrimSpace(c.Token.Reveal()), "Bot "))
	key, err := hex.DecodeString(strings.TrimSpace(c.PublicKey))
	switch {
	case c.Token == "":
		return nil, errors.New("discord.token is missing; get it from the application's Bot page")
	case c.PublicKey != "" && (err != nil || len(key) != ed25519.PublicKeySize):
		return nil, errors.New("discord.public_key must be the 64 hex digits on the application's General Information page")
	case !snowflake.MatchString(c.Channel):
		return nil, errors.New("discord.channel must be a channel id; turn on Developer Mode and choose Copy Channel ID")
	case !chat.WebURL(c.APIURL):
		return nil, errors.New("discord.api_url must start with http:// or https:// and name a host")
	case !(c.RateLimit >= 0):
		return nil, errors.New("discord.rate_limit must be a positive number of messages a second")
	case !commandName.MatchString(c.Command):
		return nil, errors.New("on Discord the command's name must be 1 to 32 lower-case letters, digits, - or _")
	}
	log = cmp.Or(log, slog.Default())
	d := &Chat{
		config: c, key: key, log: log, client: chat.NewClient(),
		limiter: chat.NewLimiter(cmp.Or(c.RateLimit, 1)), desk: chat.NewDesk(log),
	}
	d.client.Transport = redirect{c.APIURL + "v" + discordgo.APIVersion + "/", d.client.Transport}
	d.api, err = d.session()
	return d, err
}

// session returns a discordgo session that neither retries, reconnects nor logs by itself.
func (c *Chat) session() (*discordgo.Session, error) {
	s, err := discordgo.New("Bot " + c.config.Token.Reveal())
	if err != nil {
		return nil, err
	}
	s.Client, s.MaxRestRetries, s.LogLevel = c.client, 0, -1
	s.ShouldRetryOnRateLimit, s.ShouldReconnectOnError, s.StateEnabled = false, false, false
	s.Identify.Intents = discordgo.IntentGuildMessages
	return s, nil
}

// redirect sends requests to api_url. discordgo's own endpoints are shared by the whole process.
type redirect struct {
	base string
	next http.RoundTripper
}

func (r redirect) RoundTrip(req *http.Request) (*http.Response, error) {
	to, err := url.Parse(r.base + strings.TrimPrefix(req.URL.String(), discordgo.EndpointAPI))
	if err != nil {
		return nil, remote.WithoutURL(err)
	}
	req = req.Clone(req.Context())
	req.URL, req.Host = to, to.Host
	return r.next.RoundTrip(req)
}

// Platform is discord.
func (c *Chat) Platform() string { return "discord" }

// Connected is false while the gateway is in use and down.
func (c *Chat) Connected() bool { return len(c.key) > 0 || c.connected.Load() }
