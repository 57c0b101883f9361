package pagerduty

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"strings"
	"testing"

	"deputy/internal/incident"
	"deputy/internal/rig"
	"deputy/internal/rig/pagerdutytest"
)

func connect(t *testing.T, change func(*Config)) (*Client, *pagerdutytest.Server) {
	s := pagerdutytest.New(t)
	config := Config{APIKey: pagerdutytest.APIKey, From: pagerdutytest.From, RoutingKey: pagerdutytest.RoutingKey, APIURL: s.URL, EventsURL: s.URL + "/v2/enqueue"}
	if change != nil {
		change(&config)
	}
	c, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	s.Add(pagerdutytest.Incident{ID: "Q1"})
	return c, s
}

func detailed(t *testing.T, details string) incident.Alert {
	t.Helper()
	c, s := connect(t, nil)
	s.Add(pagerdutytest.Incident{ID: "Q2", AlertKey: "group-1", Details: json.RawMessage(details)})
	bare := incident.Alert{Name: "Title", Labels: map[string]string{"service": "Shop team", "severity": "high"}, Page: &incident.Page{ID: "Q2"}}
	a, err := c.Details(t.Context(), bare)
	if err != nil || a.Page.DedupKey != "group-1" || bare.Page.DedupKey != "" || len(bare.Labels) != 2 {
		t.Fatalf("%+v, %v", a, err)
	}
	return a
}

func TestDetailsFromARealAlertmanager(t *testing.T) {
	var event struct {
		Payload struct {
			Details json.RawMessage `json:"custom_details"`
		}
	}
	body, err := os.ReadFile(rig.Shared(t, "specs", "alertmanager", "to-pagerduty-events-v2.json"))
	if err = errors.Join(err, json.Unmarshal(body, &event)); err != nil {
		t.Fatal(err)
	}
	a := detailed(t, string(event.Payload.Details))
	want := map[string]string{"alertname": "CheckoutErrors", "namespace": "shop", "pod": "checkout-a", "service": "checkout", "severity": "critical"}
	if !maps.Equal(a.Labels, want) || a.Name != "CheckoutErrors" || a.Summary != "5xx ratio > 5% on checkout-a" {
		t.Errorf("%+v", a)
	}
}

func TestDetailsInEveryShape(t *testing.T) {
	for details, want := range map[string]string{
		`{"firing":[{"labels":{"alertname":"Slow","severity":"info"}},{"labels":{"alertname":"Down","service":"cart"}}]}`: "Down cart",
		`{"firing":"[{\"labels\":{\"alertname\":\"Down\",\"deployment\":\"cart\"}}]"}`:                                    "Down ",
		`{"firing":"\nValue: A=1\nLabels:\n - alertname = Down\n - service = cart\nAnnotations:\n - service = x\n"}`:      "Down cart",
		`{"service":"cart","count":3}`: "Title cart",
		`"free text"`:                  "Title Shop team",
		`null`:                         "Title Shop team",
	} {
		if a := detailed(t, details); a.Name+" "+a.Labels["service"] != want {
			t.Errorf("%s gave %+v", details, a)
		}
	}
}

func TestNotesAndPaging(t *testing.T) {
	c, s := connect(t, nil)
	ctx := t.Context()
	if err := errors.Join(c.Check(ctx), c.Note(ctx, "Q1", "Rolled back; password=canary"),
		c.Page(ctx, "INC-7", strings.Repeat("é", 2000), incident.High, "https://deputy.example.com/7"), c.EndPage(ctx, "INC-7")); err != nil {
		t.Fatal(err)
	}
	if i := s.Incident("Q1"); len(i.Notes) != 1 || strings.Contains(i.Notes[0], "canary") {
		t.Errorf("%+v", i)
	}
	if e := s.Events(); len(e) != 2 || e[0].Payload.Severity != "error" || e[1].Action != "resolve" || e[1].DedupKey != "INC-7" {
		t.Errorf("%+v", e)
	}
}

func TestErrorsSayWhetherToTryAgain(t *testing.T) {
	c, s := connect(t, nil)
	s.Fail(429)
	if err := c.Note(t.Context(), "Q1", "x"); err == nil || incident.CodeOf(err) != 0 {
		t.Errorf("throttled: %v", err)
	}
	wrongKey, _ := connect(t, func(c *Config) { c.APIKey, c.RoutingKey = "wrong", "ffffffffffffffffffffffffffffffff" })
	noFrom, _ := connect(t, func(c *Config) { c.From = "" })
	for mend, err := range map[string]error{
		"refused pagerduty.api_key": wrongKey.Check(t.Context()),
		"routing_key":               wrongKey.Page(t.Context(), "k", "x", incident.High, ""),
		"pagerduty.from":            noFrom.Note(t.Context(), "Q1", "x"),
		"no such incident":          c.Note(t.Context(), "Q9", "x"),
		"is not the id":             c.Note(t.Context(), "Q1/notes?", "x"),
	} {
		if incident.CodeOf(err) == 0 || !strings.Contains(err.Error(), mend) {
			t.Errorf("got %v, want %q", err, mend)
		}
	}
}
