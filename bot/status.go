package bot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"deputy/agent"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/policy"
	"deputy/tools"
)

// A Connection is something that Deputy depends on, and whether it works.
type Connection struct {
	Kind   string `json:"kind" enum:"database,chat,model,source"`
	Name   string `json:"name"`
	Env    string `json:"env,omitempty"`
	State  string `json:"state" enum:"ok,down,checking,unused"`
	Detail string `json:"detail,omitempty"`
}

// recheckAfter keeps an open status page from hammering the sources.
const recheckAfter = time.Minute

// checks holds the latest results of the checks that call outside.
type checks struct {
	mu      sync.Mutex
	began   time.Time
	results []Connection
	done    chan struct{}
}

// Connections says how each stands, for anyone who has a role. Without wait, it answers at once with what is known.
func (b *Bot) Connections(ctx context.Context, actor policy.Actor, wait bool) ([]Connection, error) {
	model, err := b.modelConnection(ctx, actor)
	if err != nil {
		return nil, err
	}
	if done := b.recheck(); wait {
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	b.checks.mu.Lock()
	outside := slices.Clone(b.checks.results)
	b.checks.mu.Unlock()
	for i, to := range b.Chats {
		if !to.Connected() {
			outside[i].State, outside[i].Detail = "down", "The socket is down, so commands and clicks do not arrive. "+outside[i].Detail
		}
	}
	return append([]Connection{{Kind: "database", Name: "Postgres", State: "ok"}, model}, outside...), nil
}

// modelConnection goes by the latest call, since a check would cost tokens.
func (b *Bot) modelConnection(ctx context.Context, actor policy.Actor) (Connection, error) {
	c := Connection{Kind: "model", Name: "none", State: "unused", Detail: "No model is configured, so the rules diagnose."}
	events, err := b.Agent.Events(ctx, actor, agent.EventFilter{Kind: incident.EventModelCall, Limit: 5})
	if err != nil || b.Agent.Model == nil {
		return c, err
	}
	c.Name, c.Detail = b.Agent.Model.Name(), "Not called yet. `deputy doctor` tries it."
	for _, e := range events {
		if call := dataOf[incident.Call](e); call != (incident.Call{}) {
			c.State, c.Detail = "ok", fmt.Sprintf("Last called %s ago. %s", incident.Span(b.db.Now().Sub(e.At)), call.Error)
			if call.Error != "" {
				c.State = "down"
			}
			break
		}
	}
	return c, nil
}

// recheck starts the checks unless they are recent, and returns what closes when they end. The chats come first.
func (b *Bot) recheck() <-chan struct{} {
	s := &b.checks
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.began) < recheckAfter {
		return s.done
	}
	var wg sync.WaitGroup
	next := 0
	check := func(c Connection, try func(context.Context) error) {
		i := next
		if next++; i == len(s.results) {
			c.State = "checking"
			s.results = append(s.results, c)
		}
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), tools.Timeout)
			defer cancel()
			c.State, c.Detail = judge(try(ctx))
			s.mu.Lock()
			defer s.mu.Unlock()
			s.results[i] = c
		})
	}
	for _, to := range b.Chats {
		check(Connection{Kind: "chat", Name: to.Platform()}, func(ctx context.Context) error { return to.Check(ctx, []string{to.Channel}) })
	}
	for _, env := range b.Agent.Environments {
		for _, source := range env.Checkers() {
			check(Connection{Kind: "source", Name: source.Name(), Env: env.Name}, func(ctx context.Context) error { return source.Check(ctx, nil) })
		}
	}
	done := make(chan struct{})
	go func() { wg.Wait(); close(done) }()
	s.began, s.done = time.Now(), done
	return done
}

func judge(err error) (state, detail string) {
	if errors.Is(err, context.DeadlineExceeded) {
		return "down", "No answer within " + incident.Span(tools.Timeout) + "."
	} else if err != nil {
		return "down", incident.Shorten(redact.Text(err.Error()), 600)
	}
	return "ok", ""
}

// Health is what anyone may know of a running Deputy.
type Health struct {
	Status   string `json:"status" enum:"ok,degraded" doc:"degraded means that Postgres does not answer"`
	Provider string `json:"provider" enum:"dashscope,openai-compatible,none"`
	Model    string `json:"model"`
	KeySet   bool   `json:"api_key_set"`
}

// Health never holds a key or an address.
func (b *Bot) Health(ctx context.Context) Health {
	h := Health{Status: "ok", Provider: "none"}
	if !b.ready(ctx) {
		h.Status = "degraded"
	}
	if m := b.Agent.Model; m != nil {
		h.Provider, h.Model, h.KeySet = "dashscope", m.Name(), b.Agent.Budget.APIKey != ""
		if b.Agent.Budget.Local() {
			h.Provider = "openai-compatible"
		}
	}
	return h
}

func (b *Bot) ready(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err := b.db.Quick.ExecContext(ctx, `SELECT`)
	return err == nil
}
