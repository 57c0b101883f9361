package webhook

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

// place is where a hand-written body says that something happened.
type place struct {
	Service     text `json:"service"`
	Env         text `json:"env"`
	Environment text `json:"environment"`
}

type plainAlert struct {
	place
	Key         text            `json:"key"`
	DedupKey    text            `json:"dedup_key"`
	Name        text            `json:"name"`
	AlertName   text            `json:"alertname"`
	Title       text            `json:"title"`
	Summary     text            `json:"summary"`
	Message     text            `json:"message"`
	Description text            `json:"description"`
	Severity    text            `json:"severity"`
	Status      text            `json:"status"`
	State       text            `json:"state"`
	Labels      map[string]text `json:"labels"`
	RunbookURL  text            `json:"runbook_url"`
	StartsAt    text            `json:"starts_at"`
	StartsAtAM  text            `json:"startsAt"`
	EndsAt      text            `json:"ends_at"`
	EndsAtAM    text            `json:"endsAt"`
}

func decodeAlerts(body []byte) (incident.Delivery, error) {
	alerts, err := each(body, plainAlert.convert)
	return incident.Delivery{Alerts: alerts}, err
}

func (p plainAlert) convert() (incident.Alert, error) {
	key := either(p.Key, p.DedupKey)
	a := incident.Alert{Source: "alert", Summary: either(p.Summary, p.Message), Description: string(p.Description), RunbookURL: string(p.RunbookURL), Labels: map[string]string{}}
	if a.Name = cmp.Or(either(p.Name, p.AlertName, p.Title, p.Labels["alertname"]), a.Summary, key); a.Name == "" {
		return a, incident.Invalid(`name is missing. An alert looks like {"name":"CartErrors","service":"cart"}.`)
	}
	for name, value := range p.Labels {
		a.Labels[name] = string(value)
	}
	for name, value := range map[string]string{"alertname": a.Name, "service": string(p.Service), "env": either(p.Env, p.Environment), "severity": string(p.Severity)} {
		if value != "" {
			a.Labels[name] = value
		}
	}
	// An end is often typed apart from its firing: in another letter case, and with no severity.
	identity := map[string]string{}
	for name, value := range a.Labels {
		if name != "severity" {
			identity[name] = strings.ToLower(norm.NFKC.String(value))
		}
	}
	if a.Key = keyOf(identity); key != "" {
		a.Key = digest(key, cmp.Or(identity["env"], identity["environment"]))
	}
	return state{either(p.Status, p.State), "starts_at", either(p.StartsAt, p.StartsAtAM), "ends_at", either(p.EndsAt, p.EndsAtAM)}.apply(a)
}

type plainChange struct {
	place
	ID          text `json:"id"`
	Kind        text `json:"kind"`
	Type        text `json:"type"`
	Summary     text `json:"summary"`
	Description text `json:"description"`
	Key         text `json:"key"`
	Old         text `json:"old"`
	New         text `json:"new"`
	Version     text `json:"version"`
	Author      text `json:"author"`
	Source      text `json:"source"`
	At          text `json:"at"`
	Time        text `json:"time"`
	Timestamp   text `json:"timestamp"`
}

var changeKinds = map[string]incident.ChangeKind{
	"deploy": incident.Deploy, "deployment": incident.Deploy, "release": incident.Deploy, "rollout": incident.Deploy, "rollback": incident.Deploy,
	"flag": incident.Flag, "featureflag": incident.Flag, "config": incident.ConfigChange, "configuration": incident.ConfigChange,
	"migration": incident.Migration, "scale": incident.Scaling, "scaling": incident.Scaling, "other": incident.OtherChange,
}

func decodeChanges(body []byte, now time.Time) (incident.Delivery, error) {
	changes, err := each(body, func(p plainChange) (incident.Change, error) { return p.convert(now) })
	return incident.Delivery{Changes: changes}, err
}

func (p plainChange) convert(now time.Time) (c incident.Change, err error) {
	c = incident.Change{ID: string(p.ID), Env: either(p.Env, p.Environment), Service: string(p.Service), Summary: either(p.Summary, p.Description),
		Key: string(p.Key), Old: string(p.Old), New: either(p.New, p.Version), Author: string(p.Author), Source: either(p.Source, "webhook")}
	if c.Service == "" {
		return c, incident.Invalid(`service is missing. A change looks like {"service":"cart","kind":"deploy","summary":"v42"}.`)
	}
	kind := either(p.Kind, p.Type, "deploy")
	if either(p.Kind, p.Type) == "" && c.Key != "" {
		kind = "config"
	}
	if c.Kind = changeKinds[strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(kind))]; c.Kind == "" {
		return c, incident.Invalid("kind is %.40q. Write deploy, flag, config, migration, scale or other.", kind)
	}
	if c.At, err = parseTime("at", either(p.At, p.Time, p.Timestamp)); err != nil {
		return c, err
	} else if c.At.After(now.Add(freshFor)) {
		return c, incident.Invalid("at is %s in the future. Check its time zone, or leave it out.", incident.Span(c.At.Sub(now)))
	}
	// With no time given, a retry within the minute is a repeat, and the same flip tomorrow is not.
	when := c.At
	if when.IsZero() {
		c.At, when = now.UTC(), now.UTC().Truncate(time.Minute)
	}
	c.Summary = cmp.Or(c.Summary, summarise(c))
	c.ID = cmp.Or(c.ID, digest(c.Env, c.Service, string(c.Kind), c.Summary, c.Key, c.Old, c.New, when.Format(time.RFC3339Nano)))
	return c, nil
}

func summarise(c incident.Change) string {
	subject, before, after := cmp.Or(c.Key, string(c.Kind)), redact.Value(c.Key, c.Old), redact.Value(c.Key, c.New)
	switch {
	case after == "":
		return subject
	case before == "":
		return fmt.Sprintf("%s to %s", subject, after)
	}
	return fmt.Sprintf("%s from %s to %s", subject, before, after)
}

type plainTicket struct {
	place
	ID          text `json:"id"`
	Subject     text `json:"subject"`
	Text        text `json:"text"`
	Body        text `json:"body"`
	Description text `json:"description"`
	Message     text `json:"message"`
}

func decodeTickets(body []byte) (incident.Delivery, error) {
	tickets, err := each(body, func(p plainTicket) (incident.Ticket, error) {
		t := incident.Ticket{ID: string(p.ID), Env: either(p.Env, p.Environment),
			Text: strings.TrimSpace(string(p.Subject) + "\n" + either(p.Text, p.Body, p.Description, p.Message))}
		if t.Text == "" {
			return t, incident.Invalid(`text is missing. A ticket looks like {"id":"812","text":"I paid, but my order is still pending."}.`)
		}
		return t, nil
	})
	return incident.Delivery{Tickets: tickets}, err
}
