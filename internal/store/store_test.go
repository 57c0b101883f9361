package store_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"deputy/internal/incident"
	"deputy/internal/rig"
	"deputy/internal/rig/pgtest"
	"deputy/internal/store"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRequestsMergeAndTimersFollowTheClock(t *testing.T) {
	s := pgtest.Store(t, pgtest.URL(t), new(store.Clock))
	var runs atomic.Int32
	s.Handle(store.Kind{Name: "count", Queue: store.Steps, Run: func(context.Context, string) (time.Time, error) {
		if runs.Add(1) == 1 {
			return s.Now().Add(time.Hour), nil
		}
		return time.Time{}, nil
	}})
	for range 20 {
		must(t, s.Wake(t.Context(), store.Job{Kind: "count", Subject: "a"}))
	}
	pgtest.Run(t, s.Work)
	for _, want := range []int32{1, 2, 2} {
		must(t, s.Settle(t.Context()))
		if got := runs.Load(); got != want {
			t.Fatalf("ran %d times, want %d", got, want)
		}
		s.Clock.Advance(time.Hour)
	}
}

func TestAJobThatFailsOrPanicsRunsAgain(t *testing.T) {
	s := pgtest.Store(t, pgtest.URL(t), new(store.Clock))
	var done atomic.Bool
	s.Handle(store.Kind{Name: "flaky", Queue: store.Steps, Standing: true, Run: func(ctx context.Context, _ string) (time.Time, error) {
		switch store.Attempt(ctx) {
		case 1:
			return time.Time{}, errors.New("not yet")
		case 2:
			panic("nor now")
		}
		done.Store(true)
		return time.Time{}, nil
	}})
	pgtest.Run(t, s.Work)
	rig.Eventually(t, "the third attempt", done.Load)
}

func TestAPausedWorkerCannotOverwriteItsSuccessor(t *testing.T) {
	s := pgtest.Store(t, pgtest.URL(t), new(store.Clock))
	paused, resume, results := make(chan struct{}), make(chan struct{}), make(chan error)
	s.Handle(store.Kind{Name: "write", Queue: store.Steps, Standing: true, Run: func(ctx context.Context, _ string) (time.Time, error) {
		if store.Attempt(ctx) == 1 {
			close(paused)
			<-resume
		}
		results <- s.Record(context.WithoutCancel(ctx), incident.Event{Kind: incident.EventNote}, nil)
		return time.Time{}, nil
	}})
	pgtest.Run(t, s.Work)
	<-paused
	s.DB.MustExec(`UPDATE work SET lease_until = now() - interval '1 second'`)
	must(t, <-results)
	close(resume)
	if err := <-results; !errors.Is(err, store.ErrLeaseLost) {
		t.Errorf("the paused worker's commit gave %v", err)
	}
	if _, err := s.DB.Exec(`UPDATE events SET text = 'edited'`); err == nil {
		t.Error("an event was edited")
	}
}

func TestOpenNamesTheCauseAndHidesThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://u:hunter2@" + rig.FreeAddr(t) + "/x": "cannot reach Postgres at 127.0.0.1",
		"postgres://u:hunter2@[bad/x":                    "not a Postgres address",
	} {
		_, err := store.Open(t.Context(), url, new(store.Clock), slog.Default())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open gave %v, want %q", err, want)
		}
	}
}
