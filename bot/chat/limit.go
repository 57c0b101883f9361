package chat

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Limiter keeps writes inside a platform's allowance for each channel. It never waits.
type Limiter struct {
	rate  rate.Limit
	burst int

	mu       sync.Mutex
	channels map[string]*allowance
}

type allowance struct {
	tokens *rate.Limiter
	held   time.Time
}

// NewLimiter allows perSecond writes a channel, and at least burst at once.
func NewLimiter(perSecond float64, burst int) *Limiter {
	return &Limiter{rate: rate.Limit(perSecond), burst: max(burst, int(min(perSecond, 1e6))), channels: map[string]*allowance{}}
}

// Do calls write, or returns a *Limited without calling it. When the platform
// itself answers with a limit, the channel rests for that long.
func (l *Limiter) Do(channel string, write func() error) error {
	if wait := l.take(channel, time.Now()); wait > 0 {
		return &Limited{After: wait}
	}
	err := write()
	if limited, ok := errors.AsType[*Limited](err); ok {
		l.Hold(channel, limited.After)
		return limited
	}
	return err
}

// Hold refuses the channel's writes for a while.
func (l *Limiter) Hold(channel string, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if a := l.allowance(channel, now); now.Add(d).After(a.held) {
		a.held = now.Add(d)
	}
}

func (l *Limiter) take(channel string, now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.allowance(channel, now)
	if now.Before(a.held) {
		return a.held.Sub(now)
	}
	r := a.tokens.ReserveN(now, 1)
	wait := r.DelayFrom(now)
	if wait > 0 {
		r.CancelAt(now)
	}
	return wait
}

func (l *Limiter) allowance(channel string, now time.Time) *allowance {
	if a := l.channels[channel]; a != nil {
		return a
	}
	// Each Discord thread is a channel, so the rested ones are forgotten.
	for name, a := range l.channels {
		if now.After(a.held) && a.tokens.TokensAt(now) >= float64(l.burst) {
			delete(l.channels, name)
		}
	}
	a := &allowance{tokens: rate.NewLimiter(l.rate, l.burst)}
	l.channels[channel] = a
	return a
}
