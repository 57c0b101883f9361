package agent

import (
	"context"
	"errors"
	"time"

	"deputy/agent/runbook"
	"deputy/policy"
)

// SearchRunbooks returns the best runbooks first, for anyone who has a role. The limit defaults to 10, and is 100 at most.
func (a *Agent) SearchRunbooks(ctx context.Context, actor policy.Actor, text string, limit int) ([]runbook.Result, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, err
	}
	text, err := checkText("search", text)
	if err != nil {
		return nil, err
	}
	if limit <= 0 {
		limit = 10
	}
	return runbook.Search(ctx, a.DB.DB, text, min(limit, 100), a.embedQuery(ctx, text, nil))
}

// embedPatience is how long a search waits for the embedding model before it goes by words alone.
const embedPatience = 3 * time.Second

// embedQuery starts to embed a text. The function that it returns waits for the vector, until enough is closed.
func (a *Agent) embedQuery(ctx context.Context, text string, enough <-chan struct{}) func() runbook.Vector {
	if a.Embedder == nil {
		return nil
	}
	made := make(chan runbook.Vector, 1)
	go func() {
		defer close(made)
		ctx, cancel := context.WithTimeout(ctx, embedPatience)
		defer cancel()
		if useful, _ := runbook.Embedded(ctx, a.DB.DB, a.Embedder.Name()); !useful {
			return
		}
		if vectors, err := a.Embedder.Embed(ctx, []string{text}); err == nil {
			made <- runbook.Vector{Model: a.Embedder.Name(), Values: vectors[0]}
		} else if !errors.Is(ctx.Err(), context.Canceled) {
			a.DB.Log.Warn("runbooks were searched by words alone", "error", err)
		}
	}()
	return func() runbook.Vector {
		select {
		case v := <-made:
			return v
		case <-enough:
		}
		if len(made) > 0 {
			return <-made
		}
		return runbook.Vector{}
	}
}

// EmbedRunbooks gives a vector to each section that lacks one. A running Deputy does this by itself.
func (a *Agent) EmbedRunbooks(ctx context.Context) error {
	if a.Embedder == nil {
		return nil
	}
	return runbook.Embed(ctx, a.DB.DB, a.Embedder)
}

// keepEmbedded never fails: a dead model is tried again in time, and search works without it.
func (a *Agent) keepEmbedded(ctx context.Context, _ string) (time.Time, error) {
	if err := a.EmbedRunbooks(ctx); errors.Is(err, runbook.ErrNoPgvector) {
		a.DB.Log.Info("runbooks are searched by words alone", "reason", err)
		return a.DB.Now().Add(24 * time.Hour), nil
	} else if err != nil && ctx.Err() == nil {
		a.DB.Log.Warn("cannot embed the runbooks", "error", err)
	}
	return a.DB.Now().Add(5 * time.Minute), nil
}
