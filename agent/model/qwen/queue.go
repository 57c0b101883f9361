package qwen

import (
	"context"
	"slices"
	"sync"
)

// A queue admits a fixed number of calls at once: the most severe first, then in order of arrival.
type queue struct {
	mu      sync.Mutex
	free    int
	waiting []waiter
}

type waiter struct {
	rank int
	turn chan struct{}
}

func (q *queue) enter(ctx context.Context, rank int) error {
	q.mu.Lock()
	if q.free > 0 {
		q.free--
		q.mu.Unlock()
		return nil
	}
	w := waiter{rank, make(chan struct{})}
	q.waiting = append(q.waiting, w)
	slices.SortStableFunc(q.waiting, func(a, b waiter) int { return a.rank - b.rank })
	q.mu.Unlock()

	select {
	case <-w.turn:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.waiting, w); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	} else { // the turn came at the same moment
		q.pass()
	}
	return ctx.Err()
}

func (q *queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pass()
}

func (q *queue) pass() {
	if len(q.waiting) == 0 {
		q.free++
		return
	}
	close(q.waiting[0].turn)
	q.waiting = q.waiting[1:]
}
