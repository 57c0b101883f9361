package incident

import (
	"cmp"
	"strings"
	"time"
)

// A Delivery is what one webhook request said, in Deputy's terms.
type Delivery struct {
	Alerts  []Alert  `json:"alerts,omitempty"`
	Changes []Change `json:"changes,omitempty"`
	Tickets []Ticket `json:"tickets,omitempty"`
	// Omitted counts alerts that the sender says it left out.
	Omitted int `json:"omitted,omitempty"`
	// Trace joins the work that follows to the request's span. Intake sets it.
	Trace string `json:"trace,omitempty"`
}

// An Alert is one firing, or its end, as a monitoring tool reported it.
type Alert struct {
	Source string `json:"source"` // alertmanager, grafana, pagerduty, alert, uptime-kuma
	// Key is the same in every delivery about this alert, from any replica of the sender.
	Key         string            `json:"key"`
	Name        string            `json:"name"`
	Summary     string            `json:"summary,omitempty"`
	Description string            `json:"description,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"` // severity, env and service travel here too
	RunbookURL  string            `json:"runbook_url,omitempty"`
	Firing      bool              `json:"firing"`
	// StartsAt tells one episode of a key from the next. It is zero when the sender gives none.
	StartsAt time.Time `json:"starts_at,omitzero"`
	EndsAt   time.Time `json:"ends_at,omitzero"`
	Page     *Page     `json:"page,omitempty"`

	// Intake sets these from the labels.
	Env      string   `json:"env,omitempty"`
	Service  string   `json:"service,omitempty"`
	Severity Severity `json:"severity,omitempty"`
}

// A Page is the PagerDuty incident behind an alert.
type Page struct {
	ID       string `json:"id"`
	DedupKey string `json:"dedup_key,omitempty"`
	// AcknowledgedBy is set when the event is an acknowledgement.
	AcknowledgedBy string `json:"acknowledged_by,omitempty"`
}

// A ChangeKind says what sort of thing changed.
type ChangeKind string

const (
	Deploy       ChangeKind = "deploy"
	Flag         ChangeKind = "flag"
	ConfigChange ChangeKind = "config"
	Migration    ChangeKind = "migration"
	Scaling      ChangeKind = "scale"
	OtherChange  ChangeKind = "other"
)

// A Change is something that a person or a pipeline did to a service.
type Change struct {
	// ID is the sender's, or one derived from the content. A repeat with the same ID is dropped.
	ID      string     `json:"id"`
	Env     string     `json:"env,omitempty"`
	Service string     `json:"service"`
	Kind    ChangeKind `json:"kind"`
	Summary string     `json:"summary"`
	Key     string     `json:"key,omitempty"` // the flag, setting or field
	Old     string     `json:"old,omitempty"`
	New     string     `json:"new,omitempty"`
	Author  string     `json:"author,omitempty"`
	Source  string     `json:"source,omitempty"`
	At      time.Time  `json:"at"`
}

// A Ticket is a customer's report.
type Ticket struct {
	ID   string `json:"id,omitempty"` // the help desk's; a repeat joins the first
	Env  string `json:"env,omitempty"`
	Text string `json:"text"`
	// Clear holds what lookups need behind the placeholders in Text. Intake sets it.
	Clear map[string]string `json:"clear,omitempty" hidden:"true"`
}

// Describe says what changed, with the old and new values if they are known and not already in the summary.
func (c Change) Describe() string {
	values := strings.TrimSpace(c.Key + " " + Shorten(c.Old, 80) + " → " + Shorten(c.New, 80))
	switch {
	case c.Old+c.New == "" || strings.Contains(c.Summary, c.Old) && strings.Contains(c.Summary, c.New):
		return cmp.Or(c.Summary, c.Key, string(c.Kind))
	case c.Summary == "":
		return values
	}
	return c.Summary + " (" + values + ")"
}
