package chat

import (
	"errors"
	"maps"
	"sync"
	"time"

	"deputy/internal/incident"
)

// pacedFor is how long a channel is paced after the platform last throttled it.
const pacedFor = time.Minute

// A Limiter keeps writes inside a platform's allowance for each channel. It never waits.
//
// Neither platform says how large a burst it takes, and an incident's first
// messages should not queue behind a guess. So a channel is written to freely
// until the platform throttles it, and is then paced.
type Limiter struct {
	gap time.Duration

	mu       sync.Mutex
	channels map[string]allowance
}

type allowance struct{ next, pacedUntil time.Time }

// NewLimiter paces a throttled channel at perSecond writes.
func NewLimiter(perSecond float64) *Limiter {
	return &Limiter{gap: time.Duration(float64(time.Second) / perSecond), channels: map[string]allowance{}}
}

// Do calls write, or returns a *Limited without calling it. When the platform
// itself answers with a limit, the channel rests for that long.
func (l *Limiter) Do(channel string, write func() error) error {
	if wait := l.take(channel, time.Now()); wait > 0 {
		return &Limited{After: wait}
	}
	err := write()
	if limited, ok := errors.AsType[*Limited](err); ok {
		l.rest(channel, limited.After, pacedFor)
		return limited
	}
	return err
}

// Hold refuses the channel's writes for a while.
func (l *Limiter) Hold(channel string, d time.Duration) { l.rest(channel, d, 0) }

func (l *Limiter) rest(channel string, d, paced time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	// Each Discord thread is a channel, so the rested ones are forgotten.
	maps.DeleteFunc(l.channels, func(_ string, a allowance) bool { return now.After(a.next) && now.After(a.pacedUntil) })
	a := l.channels[channel]
	l.channels[channel] = allowance{incident.Latest(a.next, now.Add(d)), incident.Latest(a.pacedUntil, now.Add(paced))}
}

func (l *Limiter) take(channel string, now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.channels[channel]
	if now.Before(a.next) {
		return a.next.Sub(now)
	}
	if now.Before(a.pacedUntil) {
		l.channels[channel] = allowance{now.Add(l.gap), a.pacedUntil}
	}
	return 0
}
