package webhook

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"

	"deputy/internal/incident"
)

// A group is what Alertmanager and Grafana send. Its own status and common
// labels are left unread: they describe only the alerts that were not truncated.
type group struct {
	Alerts    []groupedAlert `json:"alerts"`
	Truncated int            `json:"truncatedAlerts"`
}

type groupedAlert struct {
	Status      string   `json:"status"`
	Labels      labelSet `json:"labels"`
	Annotations struct {
		Summary     string `json:"summary"`
		Description string `json:"description"`
		Message     string `json:"message"`
		RunbookURL  string `json:"runbook_url"`
		Runbook     string `json:"runbook"`
	} `json:"annotations"`
	StartsAt string `json:"startsAt"`
	EndsAt   string `json:"endsAt"`
}

// A labelSet brings its own map, since the decoder would make one with room for 64 labels.
type labelSet map[string]string

func (l *labelSet) UnmarshalJSON(raw []byte) error {
	labels := map[string]string{}
	if _, err := json.Parse(raw, &labels, 0); err != nil {
		return incident.Invalid("An alert's labels must be an object whose values are text.")
	}
	*l = labels
	return nil
}

func groupDecoder(source string) func([]byte) (incident.Delivery, error) {
	return func(body []byte) (incident.Delivery, error) {
		var g group
		if err := unmarshal(body, &g); err != nil {
			return incident.Delivery{}, err
		}
		if g.Alerts == nil {
			return incident.Delivery{}, incident.Invalid("alerts is missing. This route takes the default body of %s; send any other to /webhooks/alert.", source)
		}
		d := incident.Delivery{Alerts: make([]incident.Alert, len(g.Alerts)), Omitted: max(g.Truncated, 0)}
		for i, a := range g.Alerts {
			var err error
			if d.Alerts[i], err = a.convert(source); err != nil {
				return incident.Delivery{}, fmt.Errorf("alerts[%d].%w", i, err)
			}
		}
		return d, nil
	}
}

func (a groupedAlert) convert(source string) (incident.Alert, error) {
	if len(a.Labels) == 0 {
		return incident.Alert{}, incident.Invalid("labels is missing.")
	}
	notes := a.Annotations
	alert := incident.Alert{Source: source, Key: keyOf(a.Labels), Labels: a.Labels, Name: cmp.Or(a.Labels["alertname"], notes.Summary, "Unnamed alert"),
		Summary: notes.Summary, Description: cmp.Or(notes.Description, notes.Message), RunbookURL: cmp.Or(notes.RunbookURL, notes.Runbook)}
	return state{a.Status, "startsAt", a.StartsAt, "endsAt", a.EndsAt}.apply(alert)
}

// keyOf identifies an alert by its labels, less those that only say which replica of the sender evaluated it.
func keyOf(labels map[string]string) string {
	names := make([]string, 0, 32)
	for name := range labels {
		if name != "prometheus_replica" && name != "rule_replica" && name != "__replica__" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	parts := make([]string, 0, 64)
	for _, name := range names {
		parts = append(parts, name, labels[name])
	}
	return digest(parts...)
}

func digest(parts ...string) string {
	joined := make([]byte, 0, 1024)
	for _, part := range parts {
		joined = append(binary.AppendUvarint(joined, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(joined)
	return hex.EncodeToString(sum[:12])
}

// A state is when an alert began, and whether and when it ended, as the sender wrote it.
type state struct{ status, startsField, starts, endsField, ends string }

func (s state) apply(a incident.Alert) (incident.Alert, error) {
	switch strings.ToLower(strings.TrimSpace(s.status)) {
	case "firing", "", "alerting", "triggered", "trigger", "open", "down", "problem":
		a.Firing = true
	case "resolved", "resolve", "ok", "closed", "up", "recovered", "cleared":
	default:
		return a, incident.Invalid("status is %.40q. Write firing or resolved.", s.status)
	}
	var err error
	if a.StartsAt, err = parseTime(s.startsField, s.starts); err == nil && !a.Firing {
		a.EndsAt, err = parseTime(s.endsField, s.ends)
	}
	return a, err
}
