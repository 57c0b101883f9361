package e2e

import (
	"math/rand/v2"
	"syscall"
	"time"

	"deputy/internal/rig/chattest"
	"deputy/internal/store"
)

// faults are dealt in a seeded order, each once before any comes again.
var faults = []func(*chaos, *rand.Rand){killReplica, killReplica, pauseReplica, crashPostgres, dropSockets, spoilChat, hangModel, hangSource}

func killReplica(c *chaos, r *rand.Rand) { c.replicas[r.IntN(len(c.replicas))].Kill() }

// pauseReplica stops one for a moment, or for longer than its leases last. The first replica is never paused, so that one can work.
func pauseReplica(c *chaos, r *rand.Rand) {
	process := c.replicas[1+r.IntN(len(c.replicas)-1)].Process
	_ = process.Signal(syscall.SIGSTOP)
	c.after([]time.Duration{2 * time.Second, store.Lease + 3*time.Second}[r.IntN(2)], func() { _ = process.Signal(syscall.SIGCONT) })
}

// crashPostgres stops it with no checkpoint, so it comes back through crash recovery.
func crashPostgres(c *chaos, r *rand.Rand) {
	if err := c.postgres.Stop(); err != nil {
		c.t.Fatal(err)
	}
	time.Sleep(time.Duration(r.IntN(1000)) * time.Millisecond)
	if err := c.postgres.Revive(c.t.Context()); err != nil {
		c.t.Fatal(err)
	}
}

func dropSockets(c *chaos, _ *rand.Rand) {
	for _, platform := range c.chats {
		platform.Core().DropSockets()
	}
}

func spoilChat(c *chaos, r *rand.Rand) {
	kinds := []chattest.Fault{chattest.Throttle, chattest.ThrottleHTML, chattest.Unavailable, chattest.Hang, chattest.PostThenDrop}
	for _, platform := range c.chats {
		for _, i := range r.Perm(len(kinds)) {
			platform.Core().Inject(kinds[i])
		}
	}
}

func hangModel(c *chaos, _ *rand.Rand) {
	c.modelHangs.Store(true)
	c.after(2*time.Second, func() { c.modelHangs.Store(false) })
}

func hangSource(c *chaos, _ *rand.Rand) {
	c.fleet.delay.Store(int64(time.Hour))
	c.after(2*time.Second, func() { c.fleet.delay.Store(0) })
}

func (c *chaos) after(d time.Duration, end func()) {
	c.lasting.Go(func() { time.Sleep(d); end() })
}
