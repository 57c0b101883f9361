package bot

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"deputy/internal/incident"
)

func TestAnIncidentIsFoundHoweverItIsSpelled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id, rest := incident.ID(rapid.Int64Range(1, 1e9).Draw(t, "id")), rapid.StringMatching(`([a-z]+( +[a-z0-9]+)*)?`).Draw(t, "rest")
		form := rapid.SampledFrom([]string{"%d", "#%d", "INC-%d", "inc%d", "Inc %d", "INC—%d", "`INC-%d`", "*inc-%d*:", "inc_%d"}).Draw(t, "form")
		space := rapid.SampledFrom([]string{" ", "  ", "\u00a0", "\n", "\t"}).Draw(t, "space")
		got, left, ok := cutIncident(space+fmt.Sprintf(form, int64(id))+space+rest, 0, true)
		if !ok || got != id || left != rest {
			t.Fatalf("got %s, %q", got, left)
		}
	})
}

func TestSpans(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30m": 30 * time.Minute, "for 2 Hours": 2 * time.Hour, "1h30m": 90 * time.Minute, "1.5 hrs": 90 * time.Minute, "1d": 24 * time.Hour,
		"30": 0, "-1h": 0, "": 0, "2 months": 0,
	} {
		if got, _ := parseSpan(text); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
}

func FuzzCommandText(f *testing.F) {
	for _, seed := range []string{"inc 42 env=prod —service x", "999999d999999d", "#", "\xff what?"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, rest, ok := cutIncident(text, 0, true)
		span, _ := parseSpan(text)
		_, left := cutSettings(text)
		if ok != (id > 0) || !strings.Contains(text, rest) || span < 0 || len(left) > len(text) || isQuestion(text) && text == "" {
			t.Fatalf("%q gave %s, %q, %s and %q", text, id, rest, span, left)
		}
	})
}
