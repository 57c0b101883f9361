package pagerduty

import (
	"cmp"
	"context"
	"strings"

	pd "github.com/PagerDuty/go-pagerduty"

	"deputy/internal/incident"
)

var eventSeverities = map[incident.Severity]string{incident.Critical: "critical", incident.High: "error", incident.Info: "info"}

// Page calls whoever is on call. Repeats with the same key join one page, so it is safe to retry.
func (c *Client) Page(ctx context.Context, dedupKey, summary string, severity incident.Severity, link string) error {
	return c.send(ctx, pd.V2Event{Action: "trigger", DedupKey: dedupKey, Client: "Deputy", ClientURL: link,
		Payload: &pd.V2Payload{Source: "Deputy", Severity: cmp.Or(eventSeverities[severity], "warning"),
			Summary: shorten(cmp.Or(strings.TrimSpace(summary), "An incident needs a person"), 1024)}})
}

// EndPage resolves the page that Page made with this key, if there is one.
func (c *Client) EndPage(ctx context.Context, dedupKey string) error {
	return c.send(ctx, pd.V2Event{Action: "resolve", DedupKey: dedupKey})
}

func (c *Client) send(ctx context.Context, event pd.V2Event) error {
	if !c.CanPage() {
		return incident.Invalid("Set pagerduty.routing_key to page a person.")
	}
	if event.DedupKey == "" || len(event.DedupKey) > 255 {
		return incident.Invalid("A page needs a key of 1 to 255 characters.")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	event.RoutingKey = c.config.RoutingKey.Reveal()
	_, err := c.events.ManageEventWithContext(ctx, &event)
	return explain(err)
}
