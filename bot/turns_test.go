package bot

import (
	"testing"
	"time"

	"deputy/internal/incident"
)

func TestAThrottledChannelServesTheBestRankFirst(t *testing.T) {
	var line turns
	now := time.Now()
	in := func(channel string, id incident.ID) seat { return seat{"slack", channel, id} }
	back := line.wait(in("C1", 1), 1, now.Add(time.Second))
	for name, tc := range map[string]struct {
		seat seat
		rank int
		want bool
	}{"a worse rank": {in("C1", 2), 2, true}, "the same rank": {in("C1", 2), 1, false}, "another channel": {in("C2", 2), 5, false}} {
		if got := line.yields(tc.seat, tc.rank, now); got != tc.want {
			t.Errorf("%s yields: %v", name, got)
		}
	}
	if line.yields(in("C1", 2), 2, back.Add(2*time.Second)) {
		t.Error("it yields to an incident that never came back")
	}
}
