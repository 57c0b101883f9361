package pagerduty

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	pd "github.com/PagerDuty/go-pagerduty"

	"deputy/internal/incident"
)

// An original is an alert as Alertmanager or Grafana described it to PagerDuty.
type original struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// workloadLabels name a service better than PagerDuty's service does, which is often a team's.
var workloadLabels = []string{"service", "service_name", "app", "deployment", "statefulset", "daemonset", "pod", "container", "job"}

// Details returns the alert with the labels, name and dedup key that its sender
// gave PagerDuty. Of a group it takes the most severe alert. The result is not
// masked. On an error, or with no API key or page, the alert comes back as it was.
func (c *Client) Details(ctx context.Context, a incident.Alert) (incident.Alert, error) {
	if a.Page == nil || !c.CanRead() {
		return a, nil
	}
	if err := c.canReach(a.Page.ID); err != nil {
		return a, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	list, err := c.rest.ListIncidentAlertsWithContext(ctx, a.Page.ID, pd.ListIncidentAlertsOptions{Limit: 25})
	if err != nil || len(list.Alerts) == 0 {
		return a, explain(err)
	}
	sent := list.Alerts[max(0, slices.IndexFunc(list.Alerts, func(alert pd.IncidentAlert) bool { return alert.Status != "resolved" }))]
	a.Page = new(*a.Page)
	a.Page.DedupKey = cmp.Or(sent.AlertKey, a.Page.DedupKey)
	if originals := originalsIn(sent); len(originals) > 0 {
		a = slices.MinFunc(originals, func(x, y original) int { return x.rank() - y.rank() }).fill(a)
	}
	return a, nil
}

func (o original) rank() int {
	severity, _ := incident.ParseSeverity(o.Labels["severity"])
	return severity.Rank()
}

func (o original) fill(a incident.Alert) incident.Alert {
	labels := map[string]string{}
	maps.Copy(labels, a.Labels)
	if slices.ContainsFunc(workloadLabels, func(name string) bool { return o.Labels[name] != "" }) {
		delete(labels, "service")
	}
	maps.Copy(labels, o.Labels)
	a.Labels, a.Name = labels, cmp.Or(o.Labels["alertname"], a.Name)
	a.Summary = cmp.Or(o.Annotations["summary"], a.Summary)
	a.Description = cmp.Or(o.Annotations["description"], o.Annotations["message"], a.Description)
	a.RunbookURL = cmp.Or(o.Annotations["runbook_url"], o.Annotations["runbook"], a.RunbookURL)
	return a
}

// originalsIn reads custom_details, which may be an object, a string or null.
func originalsIn(alert pd.IncidentAlert) []original {
	details := alert.Body["details"]
	if cef, ok := alert.Body["cef_details"].(map[string]any); ok && details == nil {
		details = cef["details"]
	}
	var fields map[string]json.RawMessage
	if raw, err := json.Marshal(details); err != nil || json.Unmarshal(unquote(raw), &fields) != nil {
		return nil
	}
	for _, name := range []string{"firing", "resolved"} {
		var originals []original // JSON from Alertmanager 0.30 on, text before and from Grafana
		if list := unquote(fields[name]); json.Unmarshal(list, &originals) != nil {
			originals = parseText(string(list))
		}
		if len(originals) > 0 {
			return originals
		}
	}
	flat := original{Labels: map[string]string{}} // any other sender
	for _, name := range slices.Concat(workloadLabels, []string{"alertname", "env", "environment", "namespace", "severity"}) {
		if value := ""; json.Unmarshal(fields[name], &value) == nil && value != "" {
			flat.Labels[name] = value
		}
	}
	return []original{flat}
}

// unquote returns the contents of a JSON string, and any other value as it is.
func unquote(raw []byte) []byte {
	var s string
	if json.Unmarshal(raw, &s) == nil {
		return []byte(s)
	}
	return raw
}

// parseText reads blocks of "Labels:" and "Annotations:", each with lines of " - name = value".
func parseText(text string) []original {
	var originals []original
	var section map[string]string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		item, listed := strings.CutPrefix(line, "- ")
		name, value, paired := strings.Cut(item, " =")
		switch {
		case line == "Labels:":
			section = map[string]string{}
			originals = append(originals, original{section, map[string]string{}})
		case line == "Annotations:" && section != nil:
			section = originals[len(originals)-1].Annotations
		case listed && paired && section != nil:
			section[name] = strings.TrimSpace(value)
		}
	}
	return originals
}
