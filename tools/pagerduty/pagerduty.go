// Package pagerduty is the way back to PagerDuty: it reads the details that a
// webhook leaves out, adds notes, and pages a person. It never
// retries. An error that is an incident.Refusal will not go away by trying again.
package pagerduty

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/mail"
	"regexp"
	"strings"
	"time"

	pd "github.com/PagerDuty/go-pagerduty"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/remote"
)

const timeout = 10 * time.Second

// Config is the configuration's pagerduty section. Each key enables its own half.
type Config struct {
	// APIKey is a REST key, for details, notes and resolving.
	APIKey redact.Secret `yaml:"api_key"`
	// From is the email address of a user of the account. Notes and resolving need it.
	From string `yaml:"from"`
	// RoutingKey is an Events API v2 integration key, for paging.
	RoutingKey redact.Secret `yaml:"routing_key"`
	APIURL     string        `yaml:"api_url"`    // default https://api.pagerduty.com
	EventsURL  string        `yaml:"events_url"` // default https://events.pagerduty.com, or the EU's with the EU's api_url
}

// A Client is safe for use from any goroutine.
type Client struct {
	config       Config
	rest, events *pd.Client
}

// New checks the configuration and makes no call. With no keys, the client can neither read nor page.
func New(c Config) (*Client, error) {
	c.APIURL = strings.TrimRight(cmp.Or(c.APIURL, "https://api.pagerduty.com"), "/")
	if c.APIURL == "https://api.eu.pagerduty.com" {
		c.EventsURL = cmp.Or(c.EventsURL, "https://events.eu.pagerduty.com")
	}
	c.EventsURL = strings.TrimSuffix(strings.TrimRight(cmp.Or(c.EventsURL, "https://events.pagerduty.com"), "/"), "/v2/enqueue")
	if c.From != "" {
		address, err := mail.ParseAddress(c.From)
		if err != nil {
			return nil, errors.New("pagerduty.from must be the email address of a PagerDuty user")
		}
		c.From = address.Address
	}
	client := &Client{c, pd.NewClient(c.APIKey.Reveal(), pd.WithAPIEndpoint(c.APIURL)), pd.NewClient("", pd.WithV2EventsAPIEndpoint(c.EventsURL))}
	var err error
	if client.rest.HTTPClient, err = (remote.Endpoint{URL: c.APIURL}).Client(); err != nil {
		return nil, fmt.Errorf("pagerduty.api_url: %w", err)
	}
	if client.events.HTTPClient, err = (remote.Endpoint{URL: c.EventsURL}).Client(); err != nil {
		return nil, fmt.Errorf("pagerduty.events_url: %w", err)
	}
	return client, nil
}

// CanRead reports whether there is an API key. A nil client has none.
func (c *Client) CanRead() bool { return c != nil && c.config.APIKey != "" }

// CanPage reports whether there is a routing key. A nil client has none.
func (c *Client) CanPage() bool { return c != nil && c.config.RoutingKey != "" }

// Check tries the API key. Only a real page could try the routing key, so that is checked by its length.
func (c *Client) Check(ctx context.Context) error {
	if c.CanPage() && len(c.config.RoutingKey) != 32 {
		return incident.Invalid("pagerduty.routing_key must be the 32-character key of an Events API v2 integration.")
	}
	if !c.CanRead() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if _, err := c.rest.ListAbilitiesWithContext(ctx); err != nil {
		return explain(err)
	}
	return c.canWrite()
}

// Note adds a note to a PagerDuty incident.
func (c *Client) Note(ctx context.Context, pageID, text string) error {
	if err := cmp.Or(c.canReach(pageID), c.canWrite()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The library takes the From header from the note's user.
	_, err := c.rest.CreateIncidentNoteWithContext(ctx, pageID, pd.IncidentNote{Content: shorten(text, 10_000), User: pd.APIObject{Summary: c.config.From}})
	return explain(err)
}

var idPattern = regexp.MustCompile(`^[A-Za-z0-9]{1,64}$`)

// canReach also vets the id, which the library puts into a path as it is.
func (c *Client) canReach(pageID string) error {
	if !c.CanRead() {
		return incident.Invalid("Set pagerduty.api_key to read and update PagerDuty incidents.")
	}
	if !idPattern.MatchString(pageID) {
		return incident.Invalid("%.80q is not the id of a PagerDuty incident.", pageID)
	}
	return nil
}

func (c *Client) canWrite() error {
	if c.CanRead() && c.config.From == "" {
		return incident.Invalid("Set pagerduty.from to the email address of a PagerDuty user, to add notes.")
	}
	return nil
}

// shorten masks text and cuts it to a number of bytes.
func shorten(text string, limit int) string {
	if text = redact.Text(text); len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	status := 0
	if failed, ok := errors.AsType[pd.APIError](err); ok {
		status = failed.StatusCode
	} else if failed, ok := errors.AsType[pd.EventsAPIV2Error](err); ok {
		status = failed.StatusCode
	}
	switch status {
	case http.StatusUnauthorized:
		return incident.Forbidden("PagerDuty refused pagerduty.api_key. An account in the EU also needs api_url: https://api.eu.pagerduty.com.")
	case http.StatusForbidden:
		return incident.Forbidden("PagerDuty does not allow this with pagerduty.api_key. Is the key read-only?")
	case http.StatusNotFound:
		return incident.NotFound("PagerDuty has no such incident. Is pagerduty.api_key for the same account as the webhook?")
	case http.StatusBadRequest:
		return incident.Invalid("PagerDuty refused the request (%s). Check pagerduty.from and routing_key.", shorten(err.Error(), 300))
	}
	return fmt.Errorf("call PagerDuty: %w", err)
}
