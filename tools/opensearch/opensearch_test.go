package opensearch

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/agent/rank"
	"deputy/internal/remote"
	"deputy/internal/rig/opensearchtest"
	"deputy/tools"
)

func TestOnRealOpenSearch(t *testing.T) {
	url, now := opensearchtest.Start(t), time.Now()
	var bulk strings.Builder
	add := func(index string, ago time.Duration, document object) {
		document["@timestamp"] = now.Add(-ago).Format(time.RFC3339Nano)
		text, _ := json.Marshal(document)
		fmt.Fprintf(&bulk, "{\"index\": {\"_index\": %q}}\n%s\n", index, text)
	}
	fluent := func(ago time.Duration, namespace, service, line string) {
		add("fluent", ago, object{"log": line + "\n", "kubernetes": object{"container_name": service, "namespace_name": namespace}})
	}
	for ago := time.Second; ago < 40*time.Minute; ago += 3 * time.Second {
		add("ecs", ago, object{"message": "served a page", "service.name": "web", "log.level": "info", "cluster": "east"})
		if fluent(ago, "shop", "checkout", "took an order"); ago < 4*time.Minute {
			fluent(ago, "shop", "checkout", "ERROR java.net.SocketTimeoutException: pool exhausted")
		}
	}
	const odd = `said "a" OR *:* \ {"match_all":{}} 完了`
	fluent(time.Minute, "shop", "checkout", odd)
	fluent(time.Minute, "shop", "checkout-worker", "a namesake")
	fluent(time.Minute, "staging", "checkout", "a namesake")
	resp, err := http.Post(url+"/_bulk?refresh=true", "application/x-ndjson", strings.NewReader(bulk.String()))
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatal(resp, err)
	}
	resp.Body.Close()
	open := func(c Config) *Source {
		c.Endpoint = remote.Endpoint{URL: url}
		s, err := New("opensearch", c)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	scope := tools.Scope{Services: []string{"web", "checkout"}, Labels: map[string]string{"namespace": "shop"}, From: now.Add(-45 * time.Minute), AlertAt: now.Add(-2 * time.Minute), To: now}

	t.Run("a sweep shows the new error", func(t *testing.T) {
		seen, err := open(Config{}).Sweep(t.Context(), scope)
		suspects := rank.Rank(rank.Input{Observation: seen, AlertAt: scope.AlertAt}).Suspects
		if err != nil || len(suspects) == 0 || suspects[0].Service != "checkout" || !strings.Contains(suspects[0].Reasons[0].Text, "pool exhausted") {
			t.Fatalf("got %+v, %v, gaps %+v", suspects, err, seen.Gaps)
		}
		if len(seen.Gaps) != 1 || !seen.Gaps[0].Cut {
			t.Errorf("gaps: %+v", seen.Gaps)
		}
	})
	t.Run("a search takes text as text", func(t *testing.T) {
		for _, tc := range []struct {
			filters       map[string]string
			service, text string
			want          []string
		}{
			{nil, "checkout", "timeoutEXC", []string{"ERROR java.net.SocketTimeoutException: pool exhausted"}},
			{nil, "checkout", odd, []string{odd}},
			{nil, "checkout", "完了", []string{odd}},
			{nil, "checkout", "order OR pool", nil},
			{nil, "checkout", "namesake", nil},
			{nil, "*", "", nil},
			{map[string]string{"cluster": "east"}, "web", "", []string{"info served a page"}},
			{map[string]string{"cluster": "west"}, "web", "", nil},
		} {
			lines, _, err := open(Config{Filters: tc.filters}).Search(t.Context(), scope, tc.service, tc.text, 1)
			var got []string
			for _, line := range lines {
				got = append(got, line.Text)
			}
			if err != nil || !slices.Equal(got, tc.want) {
				t.Errorf("%+v: got %q, %v", tc, got, err)
			}
		}
	})
	t.Run("a check names the mend", func(t *testing.T) {
		for says, c := range map[string]Config{
			"<nil>": {Index: "ecs, fluent"}, "has no index logs": {Index: "logs"}, "time_field": {TimeField: "ts"}, "Set service_field": {ServiceField: "unit"},
			"Set message_field": {MessageField: "text"}, "names checkout": {Index: "ecs"}, "which filters names": {Filters: map[string]string{"zone": "a"}},
		} {
			if err := open(c).Check(t.Context(), scope.Services); !strings.Contains(fmt.Sprint(err), says) {
				t.Errorf("%+v: got %v, want %q", c, err, says)
			}
		}
	})
}
