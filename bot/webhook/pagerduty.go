package webhook

import (
	"cmp"

	"github.com/segmentio/encoding/json"

	"deputy/internal/incident"
)

type reference struct {
	Summary string `json:"summary"`
}

type pagerDutyEvent struct {
	Type       string          `json:"event_type"`
	OccurredAt string          `json:"occurred_at"`
	Agent      reference       `json:"agent"`
	Data       json.RawMessage `json:"data"` // its shape depends on the type
}

type pagerDutyIncident struct {
	ID          string    `json:"id"`
	Title       string    `json:"title"`
	Urgency     string    `json:"urgency"`
	IncidentKey string    `json:"incident_key"`
	CreatedAt   string    `json:"created_at"`
	Service     reference `json:"service"`
	Priority    reference `json:"priority"`
}

// decodePagerDuty accepts types that it does not use, since three refusals in a row disable the subscription.
func decodePagerDuty(body []byte) (incident.Delivery, error) {
	var envelope struct {
		Event pagerDutyEvent `json:"event"`
	}
	if err := unmarshal(body, &envelope); err != nil {
		return incident.Delivery{}, err
	}
	switch e := envelope.Event; e.Type {
	case "":
		return incident.Delivery{}, incident.Invalid("event.event_type is missing. This route takes V3 webhooks.")
	case "incident.triggered", "incident.reopened", "incident.acknowledged", "incident.resolved":
		alert, err := e.convert()
		return incident.Delivery{Alerts: []incident.Alert{alert}}, err
	}
	return incident.Delivery{}, nil
}

func (e pagerDutyEvent) convert() (incident.Alert, error) {
	var data pagerDutyIncident
	if err := unmarshal(e.Data, &data); len(e.Data) > 0 && err != nil {
		return incident.Alert{}, err
	} else if data.ID == "" {
		return incident.Alert{}, incident.Invalid("event.data.id is missing.")
	}
	severity, known := incident.ParseSeverity(data.Priority.Summary)
	if !known && data.Urgency != "low" {
		severity = incident.High
	} else if severity == incident.Info && data.Urgency == "high" { // someone was woken, so it must open an incident
		severity = incident.Warning
	}
	a := incident.Alert{Source: "pagerduty", Key: "pagerduty:" + data.ID, Name: cmp.Or(data.Title, data.ID), Summary: data.Title,
		Labels: map[string]string{"severity": string(severity)}, Page: &incident.Page{ID: data.ID, DedupKey: data.IncidentKey}}
	if data.Service.Summary != "" {
		a.Labels["service"] = data.Service.Summary
	}
	s := state{"firing", "event.data.created_at", data.CreatedAt, "event.occurred_at", e.OccurredAt}
	switch e.Type {
	case "incident.triggered":
		s.starts = cmp.Or(s.starts, e.OccurredAt)
	case "incident.reopened": // a new episode
		s.startsField, s.starts = s.endsField, e.OccurredAt
	case "incident.acknowledged":
		a.Page.AcknowledgedBy = cmp.Or(e.Agent.Summary, "someone")
	case "incident.resolved": // created_at would name the first episode, even after a reopening
		s.status, s.starts = "resolved", ""
	}
	return s.apply(a)
}
