package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/remote"
)

// Publishing says where public messages go. Each goes through the approval gate.
type Publishing struct {
	// Statuspage takes status updates.
	Statuspage *Statuspage `yaml:"statuspage"`
	// Status and Customer are webhooks. They get {incident}, {title}, {status} and {text}.
	Status   *Call `yaml:"status"`
	Customer *Call `yaml:"customer"`
}

// Statuspage is a page on Atlassian Statuspage.
type Statuspage struct {
	PageID string        `yaml:"page_id"`
	APIKey redact.Secret `yaml:"api_key"`
	APIURL string        `yaml:"api_url"` // default https://api.statuspage.io/v1
}

// A Message is something to be said in public.
type Message struct {
	Audience string // status or customer
	Incident incident.ID
	Service  string // whose owners approve it
	Title    string
	Status   string // investigating, identified, monitoring or resolved
	Text     string
	// Ref is the Result.Ref of the incident's previous message to this audience, which this one follows.
	Ref string
}

// A Publisher is the driver for public messages. It offers no action, so neither rules nor a model can choose one.
type Publisher struct {
	calls      map[string]*Call
	statuspage bool
}

var messageFields = []string{"incident", "title", "status", "text"}

// NewPublisher checks the destinations.
func NewPublisher(c Publishing) (*Publisher, error) {
	p := &Publisher{calls: map[string]*Call{"status": c.Status, "customer": c.Customer}, statuspage: c.Statuspage != nil}
	if page := c.Statuspage; page != nil {
		if page.PageID == "" || page.APIKey == "" || c.Status != nil {
			return nil, errors.New("publish.statuspage needs page_id and api_key, and takes the place of publish.status")
		}
		p.calls["status"] = &Call{
			Endpoint: remote.Endpoint{
				URL:     strings.TrimRight(cmp.Or(page.APIURL, "https://api.statuspage.io/v1"), "/") + "/pages/" + url.PathEscape(page.PageID) + "/incidents",
				Headers: map[string]redact.Secret{"Authorization": "OAuth " + page.APIKey},
			},
			Body: map[string]any{"incident": map[string]any{"name": "{title}", "status": "{status}", "body": "{text}"}},
		}
	}
	for name, call := range p.calls {
		if call != nil {
			if err := call.prepare(http.MethodPost, append(messageFields, "operation")); err != nil {
				return nil, fmt.Errorf("publish.%s: %w", name, err)
			}
		}
	}
	return p, nil
}

// Compose returns the plan that publishes a message.
func (p *Publisher) Compose(m Message) (incident.Plan, error) {
	if p == nil || p.calls[m.Audience] == nil {
		return incident.Plan{}, incident.NotFound("There is nowhere to send a %s update. Set publish.%s in the configuration.", m.Audience, m.Audience)
	}
	step := incident.Step{Service: m.Service, Name: m.Audience, Kind: incident.Publish, Driver: p.Driver(),
		Args: map[string]string{"incident": m.Incident.String(), "title": m.Title, "status": m.Status, "text": m.Text}}
	if m.Ref != "" {
		step.Args["follows"] = m.Ref
	}
	call, v := p.request(step, "OPERATION")
	step.Target, step.Expect = call.target(v), map[string]string{Definition: call.definition()}
	return incident.Plan{Steps: []incident.Step{step}}, nil
}

func (p *Publisher) request(s incident.Step, operation string) (Call, values) {
	call, v := *p.calls[s.Name], values{"operation": {text: operation}}
	for name, text := range s.Args {
		v[name] = value{text: text}
	}
	if s.Args["follows"] != "" {
		call.Method, call.URL = http.MethodPatch, call.URL+"/{follows}"
	}
	return call, v
}

// Driver implements Planner.
func (p *Publisher) Driver() string { return "publish" }

// Offers implements Planner.
func (p *Publisher) Offers(context.Context, string) ([]Offer, error) { return nil, nil }

// Plan implements Planner. Messages come from Compose instead.
func (p *Publisher) Plan(context.Context, Request) (incident.Plan, error) {
	return incident.Plan{}, errors.ErrUnsupported
}

// DryRun implements Planner. A message cannot be tried out.
func (p *Publisher) DryRun(context.Context, incident.Step) (string, error) { return "", nil }

// Applied implements Runner. A person has to look at the page.
func (p *Publisher) Applied(context.Context, incident.Step, string) (bool, error) { return false, nil }

// Run implements Runner.
func (p *Publisher) Run(ctx context.Context, s incident.Step, operation string) (Result, error) {
	if p.calls[s.Name] == nil {
		return Result{}, fmt.Errorf("%w: publish.%s is no longer configured", ErrNotApplied, s.Name)
	}
	call, v := p.request(s, operation)
	if call.definition() != s.Expect[Definition] {
		return Result{}, fmt.Errorf("%w: its configuration was edited", ErrMoved)
	}
	body := map[string]any{}
	for _, name := range messageFields {
		body[name] = "{" + name + "}"
	}
	answer, err := call.send(ctx, v, body)
	var made struct{ ID string }
	if p.statuspage && s.Name == "status" {
		_ = json.Unmarshal(answer, &made) // without an id, the next update opens a new entry
	}
	return Result{Ref: made.ID}, err
}
