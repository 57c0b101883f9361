// Package remote is how Deputy reads from an HTTP service that the operator
// configured: with its credentials and CA, no redirects, and a cap on the answer.
package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"deputy/internal/redact"
)

// An Endpoint is the part of the configuration that every HTTP source shares.
type Endpoint struct {
	URL string `yaml:"url"`
	// LinkURL is where people reach the service. Without it, cards carry no links.
	LinkURL  string                   `yaml:"link_url"`
	Token    redact.Secret            `yaml:"token"` // sent as a bearer token
	Username string                   `yaml:"username"`
	Password redact.Secret            `yaml:"password"`
	Tenant   string                   `yaml:"tenant"` // sent as X-Scope-OrgID
	Headers  map[string]redact.Secret `yaml:"headers"`
	CAFile   string                   `yaml:"ca_file"`
}

// Client returns a client that authenticates every request. Deadlines come from contexts.
func (e Endpoint) Client() (*http.Client, error) { return e.client(false) }

// WriteClient is Client on a fresh connection for each request. Go replays a
// request when a reused connection drops, which could apply a write twice.
func (e Endpoint) WriteClient() (*http.Client, error) { return e.client(true) }

func (e Endpoint) client(fresh bool) (*http.Client, error) {
	if u, err := url.Parse(e.URL); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("url must start with http:// or https:// and name a host")
	}
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.MaxIdleConnsPerHost = 16
	if fresh {
		base.DisableKeepAlives = true
		base.Protocols = new(http.Protocols)
		base.Protocols.SetHTTP1(true)
		base.TLSClientConfig = nil
	}
	if e.CAFile != "" {
		pem, err := os.ReadFile(e.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", e.CAFile)
		}
		base.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{
		Transport:     transport{e, base, make(chan struct{}, 1)},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

type transport struct {
	Endpoint
	base http.RoundTripper
	turn chan struct{} // held while a large answer is read
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if t.Token != "" {
		req.Header.Set("Authorization", "Bearer "+t.Token.Reveal())
	} else if t.Username != "" {
		req.SetBasicAuth(t.Username, t.Password.Reveal())
	}
	if t.Tenant != "" {
		req.Header.Set("X-Scope-OrgID", t.Tenant)
	}
	for name, value := range t.Headers {
		req.Header.Set(name, value.Reveal())
	}
	resp, err := t.base.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	resp.Body = &cappedBody{ReadCloser: http.MaxBytesReader(nil, resp.Body, MaxAnswer), request: req, turn: t.turn}
	return resp, nil
}

// A StatusError is an answer outside 2xx, with the start of its body.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Status, e.Body))
}

// Do sends a request and returns the body of a 2xx answer, which the caller
// closes. Its errors leave out the URL, which may hold a credential.
func Do(client *http.Client, req *http.Request) (io.ReadCloser, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, WithoutURL(err)
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(resp.Body, 300))
	return nil, &StatusError{resp.StatusCode, strings.ToValidUTF8(string(start), "")}
}

// Get is Do for a GET.
func Get(ctx context.Context, client *http.Client, address string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("the address is not a valid URL")
	}
	return Do(client, req)
}

// WithoutURL drops the address from a client's error, as it may hold a credential.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
