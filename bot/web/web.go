// Package web is what the API, MCP and the console share: bearer tokens, rate
// limits, the bounds of a request, and the status of each refusal.
package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"deputy/bot/webhook"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/policy"
)

// The most bytes that a request holds.
const (
	MaxBody    = 1 << 20
	MaxRunbook = 10 << 20
)

// Config is the api section of the configuration.
type Config struct {
	// RateLimit is how many requests a second each person may make of each replica. Ten seconds' worth may come at once. The default is 100.
	RateLimit int `yaml:"rate_limit"`
}

// A Problem is a refusal in HTTP's terms (RFC 9457).
type Problem struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
	// RetryAfter is in seconds.
	RetryAfter int `json:"-"`
}

func (p *Problem) Error() string { return p.Detail }

// Refuse makes a Problem.
func Refuse(status int, detail string) *Problem {
	return &Problem{Status: status, Title: http.StatusText(status), Detail: detail}
}

var statuses = map[incident.Code]int{
	incident.CodeInvalid: http.StatusBadRequest, incident.CodeForbidden: http.StatusForbidden, incident.CodeNotFound: http.StatusNotFound,
	incident.CodeConflict: http.StatusConflict, incident.CodeUnavailable: http.StatusServiceUnavailable,
}

// Explain words an error for whoever asked. One that is no refusal goes to the log instead.
func Explain(err error, log *slog.Logger) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	if big, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return Refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("The body is over %d MiB.", big.Limit>>20))
	}
	p := Refuse(http.StatusServiceUnavailable, incident.NotCounted)
	if refusal, ok := errors.AsType[*incident.Refusal](err); ok {
		p = Refuse(statuses[refusal.Code], incident.Shorten(redact.Text(refusal.Message), 2000))
	} else if !errors.Is(err, context.Canceled) {
		log.Error("a web request failed", "error", err)
	}
	if p.Status == http.StatusServiceUnavailable {
		p.RetryAfter = 5
	}
	return p
}

// Header adds the headers that go with the status.
func (p *Problem) Header(h http.Header) {
	if p.RetryAfter > 0 {
		h.Set("Retry-After", fmt.Sprint(p.RetryAfter))
	}
}

// Write answers a request with the problem, as JSON.
func (p *Problem) Write(w http.ResponseWriter) {
	if p.Header(w.Header()); p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // the client has gone
}

// A Door admits people, within their rate limits.
type Door struct {
	People policy.People
	// Closing is done when the server shuts down, which ends the streams.
	Closing   context.Context
	known     *limiter
	strangers *limiter
}

// NewDoor checks the configuration.
func NewDoor(closing context.Context, c Config, people policy.People) (*Door, error) {
	if c.RateLimit < 0 {
		return nil, errors.New("api.rate_limit cannot be negative")
	}
	return &Door{People: people, Closing: closing, known: newLimiter(cmp.Or(c.RateLimit, 100)), strangers: newLimiter(20)}, nil
}

// Identify returns the actor whose token a request carries, or policy.ErrUnknownCredential.
func (d *Door) Identify(r *http.Request, via string) (policy.Actor, error) {
	scheme, secret, _ := strings.Cut(strings.TrimSpace(r.Header.Get("Authorization")), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	return d.People.ByToken(r.Context(), strings.TrimSpace(secret), via)
}

// Bearer is Identify, and counts the request against a limit.
func (d *Door) Bearer(r *http.Request, via string) (policy.Actor, error) {
	actor, err := d.Identify(r, via)
	if errors.Is(err, policy.ErrUnknownCredential) {
		return actor, cmp.Or[error](d.Stranger(r), Refuse(http.StatusUnauthorized,
			"The token is missing, wrong, expired or revoked. Make one with `deputy tokens create NAME`, and send it in the Authorization header, as a bearer token."))
	} else if err != nil {
		return actor, err
	}
	return actor, d.Admit(actor)
}

// ReadBody reads a request's body, up to a limit, and puts it back.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, big := errors.AsType[*http.MaxBytesError](err); err != nil && !big {
		return nil, incident.Invalid("The body was cut short.")
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
}

// ReadJSON is ReadBody for JSON: it drops a byte order mark and refuses deep nesting.
func ReadJSON(w http.ResponseWriter, r *http.Request) error {
	body, err := ReadBody(w, r, MaxBody)
	if err != nil {
		return err
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return webhook.CheckDepth(body)
}
