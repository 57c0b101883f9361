package agent

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"deputy/internal/incident"
)

// However an alert's deliveries are repeated and reordered, it ends up as its latest episode left it.
func TestDeliveriesInAnyOrderEndInTheTrueState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sent []incident.Alert
		at, stillFiring := time.Unix(1e9, 0), rapid.Bool().Draw(t, "still firing")
		for range rapid.IntRange(1, 4).Draw(t, "episodes") {
			start := at.Add(time.Duration(rapid.IntRange(0, 90).Draw(t, "gap")) * time.Second)
			at = start.Add(time.Duration(rapid.IntRange(1, 90).Draw(t, "length")) * time.Second)
			sent = append(sent, incident.Alert{Firing: true, StartsAt: start}, incident.Alert{StartsAt: start, EndsAt: at})
		}
		if stillFiring {
			sent = sent[:len(sent)-1]
		}
		var last *episode
		for _, al := range rapid.Permutation(slices.Concat(sent, sent)).Draw(t, "order") {
			switch meaningOf(al, last) {
			case begins:
				last = &episode{Firing: true, StartsAt: al.StartsAt, EndsAt: al.StartsAt}
			case ends:
				if last == nil {
					last = new(episode)
				}
				last.end(al)
			}
		}
		if last.Firing != stillFiring {
			t.Fatalf("firing is %v", last.Firing)
		}
	})
}

// No path through a proposal's states reaches a write without approval, or comes back to it.
func TestEveryWriteFollowsOneApproval(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := []ProposalState{Pending}
		for next := transitions[Pending]; len(next) > 0; next = transitions[path[len(path)-1]] {
			state := rapid.SampledFrom(next).Draw(t, "state")
			writes := state == Running || state == Undoing || state == Recovered || state == Published
			if slices.Contains(path, state) || writes && !slices.Contains(path, Approved) {
				t.Fatalf("%v leads to %s", path, state)
			}
			path = append(path, state)
		}
		if end := path[len(path)-1]; end.Live() {
			t.Fatalf("%v ends while live", path)
		}
	})
}

func TestTheServiceIsFoundAsAnOperatorWould(t *testing.T) {
	env := &Environment{names: map[string]string{"checkout": "checkout", "co-api": "checkout"}}
	type labels = map[string]string
	for _, tc := range []struct {
		want   string
		labels labels
	}{
		{"cart", labels{"service": "cart", "job": "checkout", "pod": "checkout-7d4b9c8f6d-x2x9z"}},
		{"checkout", labels{"Service": " CO-API "}},
		{"cart", labels{"job": "kube-state-metrics", "service": "kps-kube-state-metrics", "container": "kube-rbac-proxy-main", "pod": "kps-kube-state-metrics-5d8f9c7b6-qq7zp", "deployment": "cart"}},
		{"cart", labels{"job": "kube-state-metrics", "service": "kube-state-metrics", "container": "server", "pod": "cart-7d4b9c8f6d-x2x9z", "namespace": "shop"}},
		{"checkout", labels{"job": "kubelet", "service": "kubelet", "container": "checkout", "pod": "shop-checkout-7d4b9c8f6d-x2x9z"}},
		{"cart", labels{"job": "kube-state-metrics", "container": "cart"}},
		{"orders-db", labels{"job": "kube-state-metrics", "pod": "orders-db-0"}},
		{"worker-1", labels{"job": "kube-state-metrics", "service": "kube-state-metrics", "node": "worker-1"}},
		{"10.0.0.7:9100", labels{"job": "node-exporter", "instance": "10.0.0.7:9100", "namespace": "monitoring", "pod": "node-exporter-x2x9z"}},
		{"shop", labels{"job": "kube-state-metrics", "instance": "10.0.0.9:8080", "namespace": "shop"}},
		{"api", labels{"job": "api", "instance": "10.0.0.7:80"}},
		{"", nil},
	} {
		if got := new(Agent).serviceOf(env, tc.labels); got != tc.want {
			t.Errorf("%v gave %q, want %q", tc.labels, got, tc.want)
		}
	}
}
