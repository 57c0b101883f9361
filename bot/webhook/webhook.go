// Package webhook receives alerts, changes and tickets over HTTP. A request is
// authenticated before it is read as JSON, and acknowledged only once the sink
// has committed it. Nothing here fetches a URL that a request names.
package webhook

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

// Config is the configuration's webhooks section. A sender with no secret has no route.
type Config struct {
	PagerDuty    PagerDuty `yaml:"pagerduty"`
	Alertmanager Token     `yaml:"alertmanager"`
	Grafana      Grafana   `yaml:"grafana"`
	Alert        Token     `yaml:"alert"`
	Change       Token     `yaml:"change"`
	Ticket       Token     `yaml:"ticket"`
	UptimeKuma   Token     `yaml:"uptime_kuma"`
}

// PagerDuty holds one signing secret for each subscription.
type PagerDuty struct {
	Secrets []redact.Secret `yaml:"secrets"`
}

// A Token is sent as a bearer token, or as the password of basic authentication.
type Token struct {
	Token redact.Secret `yaml:"token"`
}

// Grafana takes a token, an HMAC signature or, with both set, only both.
type Grafana struct {
	Token           redact.Secret `yaml:"token"`
	HMACSecret      redact.Secret `yaml:"hmac_secret"`
	SignatureHeader string        `yaml:"signature_header"` // default X-Grafana-Alerting-Signature
	// TimestampHeader is the one named in the contact point. Default: none, so a signed request never expires.
	TimestampHeader string `yaml:"timestamp_header"`
}

// A Sink masks and commits a delivery. The sender is told of success only after it returns.
type Sink interface {
	Receive(ctx context.Context, d incident.Delivery) error
}

// Routes returns a handler for each configured sender, keyed by its http.ServeMux pattern.
func Routes(c Config, sink Sink, now func() time.Time) map[string]http.Handler {
	secrets := slices.DeleteFunc(slices.Clone(c.PagerDuty.Secrets), func(s redact.Secret) bool { return s == "" })
	routes := map[string]http.Handler{}
	for name, r := range map[string]route{
		"pagerduty":    {signed: pagerDutySignature(secrets), decode: decodePagerDuty},
		"alertmanager": {token: c.Alertmanager.Token, decode: groupDecoder("alertmanager")},
		"grafana":      {token: c.Grafana.Token, signed: grafanaSignature(c.Grafana, now), decode: groupDecoder("grafana")},
		"alert":        {token: c.Alert.Token, decode: decodeAlerts},
		"change":       {token: c.Change.Token, decode: func(body []byte) (incident.Delivery, error) { return decodeChanges(body, now()) }},
		"ticket":       {token: c.Ticket.Token, decode: decodeTickets},
		"uptime-kuma":  {token: c.UptimeKuma.Token, decode: decodeUptimeKuma},
	} {
		if r.sink, r.room = sink, semaphore.NewWeighted(room); r.token != "" || r.signed != nil {
			routes["POST /webhooks/"+name] = r
		}
	}
	return routes
}

type route struct {
	token  redact.Secret
	signed func(header http.Header, body []byte) error
	decode func(body []byte) (incident.Delivery, error)
	sink   Sink
	room   *semaphore.Weighted
}

func (rt route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if rt.token != "" && !hasToken(r, rt.token) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "The token is missing or wrong. Send it as Authorization: Bearer.", http.StatusUnauthorized)
		return
	}
	m := &meter{room: rt.room}
	defer m.release()
	body, ok := readBody(w, r, m)
	if !ok {
		return
	}
	if rt.signed != nil {
		if err := rt.signed(r.Header, body); err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
	}
	d, err := rt.read(body)
	count := len(d.Alerts) + len(d.Changes) + len(d.Tickets)
	if err == nil && count > 0 {
		err = rt.sink.Receive(r.Context(), d)
	}
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintf(w, "{\"accepted\":%d}\n", count)
	case incident.CodeOf(err) == incident.CodeInvalid:
		http.Error(w, redact.Text(err.Error()), http.StatusBadRequest)
	default:
		slog.ErrorContext(r.Context(), "a webhook could not be stored", "path", r.URL.Path, "error", err)
		shed(w, "Deputy could not store this.")
	}
}

func (rt route) read(body []byte) (incident.Delivery, error) {
	body, err := prepare(body)
	if err != nil {
		return incident.Delivery{}, err
	}
	return rt.decode(body)
}
