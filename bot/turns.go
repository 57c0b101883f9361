package bot

import (
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"deputy/internal/incident"
)

// turns shares a throttled channel among the incidents that wait for it. The
// best rank goes first, and the longer the line, the less often each one asks.
// It is one replica's hint: the platform's own limit is what holds.
type turns struct {
	mu      sync.Mutex
	waiting map[seat]claim
}

type seat struct {
	platform, channel string
	incident          incident.ID
}

type claim struct {
	rank  int // lower goes first
	until time.Time
}

// yields gives up a seat, and reports whether a better rank waits for its channel.
func (t *turns) yields(s seat, rank int, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.waiting, s)
	// One that did not come back was served by another replica.
	maps.DeleteFunc(t.waiting, func(_ seat, c claim) bool { return now.Sub(c.until) > time.Second })
	return t.count(s, rank-1) > 0
}

// wait takes a seat, and returns when to ask again.
func (t *turns) wait(s seat, rank int, earliest time.Time) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting == nil {
		t.waiting = map[seat]claim{}
	}
	until := earliest.Add(rand.N(time.Duration(1+t.count(s, rank)) * 200 * time.Millisecond))
	t.waiting[s] = claim{rank, until}
	return until
}

func (t *turns) count(s seat, worst int) (n int) {
	for other, c := range t.waiting {
		if other.platform == s.platform && other.channel == s.channel && c.rank <= worst {
			n++
		}
	}
	return n
}
