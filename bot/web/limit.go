package web

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"deputy/policy"
)

// maxBuckets bounds a limiter's memory.
const maxBuckets = 10_000

type limiter struct {
	perSecond int
	mu        sync.Mutex
	buckets   map[string]*rate.Limiter
}

func newLimiter(perSecond int) *limiter {
	return &limiter{perSecond: perSecond, buckets: map[string]*rate.Limiter{}}
}

func (l *limiter) take(key string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buckets[key] == nil {
		if len(l.buckets) == maxBuckets {
			maps.DeleteFunc(l.buckets, func(string, *rate.Limiter) bool { return len(l.buckets) > maxBuckets/2 })
		}
		l.buckets[key] = rate.NewLimiter(rate.Limit(l.perSecond), 10*l.perSecond)
	}
	if l.buckets[key].AllowN(time.Now(), 1) {
		return nil
	}
	p := Refuse(http.StatusTooManyRequests, fmt.Sprintf("That is over the limit of %d requests a second. Wait a second.", l.perSecond))
	p.RetryAfter = 1
	return p
}

// Admit counts a request against its person's limit. Each interface has its own, so a script cannot lock its owner out of the console.
func (d *Door) Admit(actor policy.Actor) error {
	return d.known.take(fmt.Sprint(actor.Via, actor.PersonID))
}

// Stranger counts a request that has no good credential against its address. People behind the same proxy are not held up.
func (d *Door) Stranger(r *http.Request) error {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return d.strangers.take(host)
}
