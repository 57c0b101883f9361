package rank

import (
	"strings"
	"testing"
	"time"

	"deputy/internal/incident"
)

func TestErrorsOlderThanTheDataAreStillEvidence(t *testing.T) {
	always := func(time.Duration, float64) float64 { return 0.3 }
	r := Rank(newShop("cart").shape("cart", "error", always).shape("search", "error", always).Input)
	if first := r.Suspects[0]; first.Service != "cart" || r.Confidence != incident.LowConfidence || !strings.Contains(first.Reasons[0].Text, "stays at 30%") {
		t.Errorf("got %+v", r)
	}
}

func TestAnotherOutageDoesNotTakeTheBlame(t *testing.T) {
	s := newShop("cart").step("cart", "error", 0.1).step("search", "error", 0.9).step("search", "cpu", 4).log("search", onsetAt, "ERROR index is corrupt")
	if r := Rank(s.Input); r.Suspects[0].Service != "cart" {
		t.Errorf("got %+v", r.Suspects)
	}
}

func TestALateSymptomAtTheEntryDoesNotHideItsCause(t *testing.T) {
	s := newShop("web").step("db", "latency", 2).step("cart", "latency", 2).shape("web", "error", func(since time.Duration, was float64) float64 {
		if since < 90*time.Second {
			return was
		}
		return 0.1
	})
	if r := Rank(s.Input); r.Suspects[0].Service != "db" || !r.Onset.Equal(onsetAt) {
		t.Errorf("got %+v", r)
	}
}

func TestAnAlertSpeaksAgainstAChangeWhereNothingIsMeasured(t *testing.T) {
	if r := Rank(newShop("mailer").change("mailer", "v9", -2*time.Minute).Input); r.Confidence != incident.LowConfidence || r.Suspects[0].Service != "mailer" {
		t.Errorf("got %+v", r)
	}
}
