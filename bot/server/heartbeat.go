package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"deputy/internal/redact"
	"deputy/internal/remote"
	"deputy/internal/store"
	"deputy/internal/telemetry"
)

// Heartbeat is the heartbeat section of the configuration.
type Heartbeat struct {
	// URL gets a GET while Deputy works, so that whatever is behind it can raise the alarm when they stop. The default is none.
	URL redact.Secret `yaml:"url"`
	// Every defaults to 1m.
	Every time.Duration `yaml:"every"`
}

// start makes the heartbeat a job, so that each beat shows that Postgres and the workers are alive too.
func (h Heartbeat) start(db *store.Store) error {
	if h.URL == "" {
		return nil
	}
	every := cmp.Or(h.Every, time.Minute)
	if every < time.Second {
		return errors.New("heartbeat.every must be a second or more")
	}
	client, err := remote.Endpoint{URL: h.URL.Reveal()}.Client()
	if err != nil {
		return fmt.Errorf("heartbeat: %w", err)
	}
	db.Handle(store.Kind{Name: "heartbeat", Queue: store.Reads, Standing: true, Run: func(ctx context.Context, _ string) (time.Time, error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		span, again := telemetry.Time("heartbeat", "send"), db.Now().Add(every)
		answer, err := remote.Get(ctx, client, h.URL.Reveal())
		if span.End(err); err != nil {
			db.Log.Warn("cannot send the heartbeat", "error", err)
			return again, nil
		}
		return again, answer.Close()
	}})
	return nil
}
