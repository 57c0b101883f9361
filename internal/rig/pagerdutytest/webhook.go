package pagerdutytest

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"
)

// Agent is who acknowledges and resolves in webhooks.
const Agent = "Dana Ortiz"

// Body is the V3 webhook for an event, such as incident.triggered, that occurred at the given time.
func (i Incident) Body(eventType string, at time.Time) []byte {
	data := object{"id": i.ID, "type": "incident", "number": 1, "title": i.Title, "urgency": cmp.Or(i.Urgency, "high"),
		"status": "triggered", "incident_key": nil, "priority": nil, "created_at": cmp.Or(i.CreatedAt, at).UTC().Format(time.RFC3339),
		"service": object{"id": "PSVC001", "type": "service_reference", "summary": i.Service}, "assignees": []object{}, "teams": []object{}}
	if i.Priority != "" {
		data["priority"] = object{"type": "priority_reference", "summary": i.Priority}
	}
	event := object{"id": rand.Text(), "event_type": eventType, "resource_type": "incident", "occurred_at": at.UTC(), "agent": nil, "client": nil, "data": data}
	if status := strings.TrimPrefix(eventType, "incident."); status == "acknowledged" || status == "resolved" {
		data["status"], event["agent"] = status, object{"type": "user_reference", "summary": Agent}
	}
	body, _ := json.Marshal(object{"event": event})
	return body
}

// Webhook is the request that PagerDuty would send to url, signed with secret.
func Webhook(t testing.TB, url, secret string, body []byte) *http.Request {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("X-PagerDuty-Signature", "v1="+hex.EncodeToString(mac.Sum(nil)))
	r.Header.Set("X-Webhook-Id", rand.Text())
	return r
}
