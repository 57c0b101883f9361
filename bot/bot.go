// Package bot is Deputy as people meet it: commands, cards and their delivery.
//
// Commands and cards are written once, against package chat. Postgres holds the
// truth and chat shows it: after each change, a job renders every message that
// the incident should have and brings the platform up to that, so an outage of
// chat delays messages and hides nothing.
package bot

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/bot/webhook"
	"deputy/internal/incident"
	"deputy/internal/store"
)

// Config holds the bot's sections of the configuration.
type Config struct {
	// Command is the slash command's name. The default is incident.
	Command string `yaml:"command"`
	// Listen is where Deputy serves, for sign-in links when there is no public_url.
	Listen   string         `yaml:"-"`
	Routes   []Route        `yaml:"routes"`
	Webhooks webhook.Config `yaml:"webhooks"`
}

// CommandName is the command without its slash.
func (c Config) CommandName() string {
	return cmp.Or(strings.ToLower(strings.TrimPrefix(strings.TrimSpace(c.Command), "/")), "incident")
}

// A Destination is a chat platform and its default channel.
type Destination struct {
	chat.Chat
	Channel string
}

// Parts are what a Bot is made of. Serve, the demo, the evaluation and tests differ only in these.
type Parts struct {
	Config
	Agent agent.Parts
	Chats []Destination
	// NoCharts is for the evaluation, which would spend a third of its time drawing them.
	NoCharts bool
}

// A Bot is one replica of Deputy.
type Bot struct {
	Config
	Agent *agent.Agent
	Chats []Destination

	db       *store.Store
	commands []command
	checks   checks
	noCharts bool
	turns    turns
}

var commandName = regexp.MustCompile(`^[a-z0-9_-]{1,32}$`)

// New checks the parts and joins them. It does no I/O.
func New(p Parts) (*Bot, error) {
	if p.Command = p.CommandName(); !commandName.MatchString(p.Command) {
		return nil, fmt.Errorf("command %q must be 1 to 32 letters, digits, - or _", p.Command)
	}
	if err := checkRoutes(p.Routes); err != nil {
		return nil, err
	}
	a, err := agent.New(p.Agent)
	if err != nil {
		return nil, err
	}
	b := &Bot{Config: p.Config, Agent: a, Chats: p.Chats, db: a.DB, noCharts: p.NoCharts}
	b.commands = b.commandTable()
	for _, to := range b.Chats {
		kind := "deliver " + to.Platform()
		a.Watch(kind)
		b.db.Handle(store.Kind{Name: kind, Queue: store.Chat, Run: agent.PerIncident(func(ctx context.Context, id incident.ID) (time.Time, error) {
			return b.deliver(ctx, to, id)
		})})
	}
	b.db.Handle(store.Kind{Name: "forget interactions", Queue: store.Steps, Standing: true, Run: b.forgetInteractions})
	return b, nil
}

// Run works and listens to the chats until ctx ends, and then finishes what is in hand.
func (b *Bot) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return b.Agent.Run(ctx) })
	for _, to := range b.Chats {
		group.Go(func() error {
			// One platform's refusal must not stop intake or the other platform.
			if err := to.Run(ctx, b); err != nil {
				b.db.Log.Error("Deputy cannot hear this chat until it is restarted", "platform", to.Platform(), "error", err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Mux serves the webhooks, the chats' signed endpoints and the health checks. Callers may add to it.
func (b *Bot) Mux() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, handler := range webhook.Routes(b.Webhooks, b.Agent, b.db.Now) {
		mux.Handle(pattern, handler)
	}
	for _, to := range b.Chats {
		for pattern, handler := range to.Routes(b) {
			mux.Handle(pattern, handler)
		}
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// Readiness depends on Postgres alone: with chat down, alerts must still be taken in.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if !b.ready(r.Context()) {
			http.Error(w, "Postgres does not answer", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
