// Package probe asks the addresses that the configuration names whether their
// services are well. A failing probe is a symptom, and a passing one is recovery.
package probe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"go.yaml.in/yaml/v4"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/tools"
)

// A Config is one service's probe. A bare URL stands for {url: URL}.
type Config struct {
	remote.Endpoint `yaml:",inline"`
	// Status is the one that counts as well. By default any 2xx or 3xx does; redirects are not followed.
	Status int `yaml:"status"`
	// Contains is text that the first MiB of the answer must hold.
	Contains string `yaml:"contains"`
	// Timeout defaults to 5s, and is at most 8s.
	Timeout time.Duration `yaml:"timeout"`
}

// UnmarshalYAML reads either spelling.
func (c *Config) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		return n.Decode(&c.URL)
	}
	type long Config
	return n.Decode((*long)(c))
}

// A Source holds one environment's probes.
type Source struct{ probes map[string]probe }

type probe struct {
	Config
	client *http.Client
	shown  string // the address without its credentials and query
}

// New checks the probes, which are given by service.
func New(configs map[string]Config) (*Source, error) {
	s := &Source{probes: map[string]probe{}}
	for service, c := range configs {
		// A kept connection could go on answering for a service that takes no new ones.
		client, err := c.WriteClient()
		if c.Timeout = cmp.Or(c.Timeout, 5*time.Second); c.Timeout < 0 || c.Timeout > 8*time.Second {
			err = errors.New("timeout must be between 0 and 8s")
		} else if c.Status != 0 && (c.Status < 100 || c.Status > 599) {
			err = fmt.Errorf("%d is not an HTTP status", c.Status)
		}
		if err != nil {
			return nil, fmt.Errorf("services.%s.probe: %w", service, err)
		}
		u, _ := url.Parse(c.URL) // WriteClient has parsed it
		s.probes[service] = probe{c, client, u.Scheme + "://" + u.Host + u.EscapedPath()}
	}
	return s, nil
}

// Name is what evidence calls this source.
func (*Source) Name() string { return "probe" }

func (p probe) try(ctx context.Context) (well bool, detail string) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	status, body, err := p.get(ctx)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return false, fmt.Sprintf("%s gave no answer within %s", p.shown, p.Timeout)
	case err != nil:
		return false, fmt.Sprintf("%s gave no answer: %v", p.shown, err)
	}
	detail = fmt.Sprintf("%s answered HTTP %d", p.shown, status)
	if status != p.Status && (p.Status != 0 || status >= 400) {
		return false, detail
	} else if !bytes.Contains(body, []byte(p.Contains)) {
		return false, fmt.Sprintf("%s without %q", detail, p.Contains)
	}
	return true, detail
}

func (p probe) get(ctx context.Context) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL, nil)
	if err != nil {
		return 0, nil, err
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // the wrapper repeats the URL, which may hold a credential
	}
	defer resp.Body.Close()
	if p.Contains != "" {
		body, err = io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	}
	return resp.StatusCode, body, err
}

// failing probes the services at once, or all that have a probe if none is named.
func (s *Source) failing(ctx context.Context, services []string) []incident.Finding {
	if len(services) == 0 {
		services = slices.Sorted(maps.Keys(s.probes))
	}
	found := make([]incident.Finding, len(services))
	var wg sync.WaitGroup
	for i, service := range services {
		if p, ok := s.probes[service]; ok {
			wg.Go(func() {
				if well, detail := p.try(ctx); !well {
					found[i] = incident.Finding{Service: service, Fault: "its probe fails", Detail: detail, Weight: 0.45,
						Mends: []incident.ActionKind{incident.Restart}, Origin: incident.Origin{Source: s.Name(), Query: "GET " + p.shown}}
				}
			})
		}
	}
	wg.Wait()
	return slices.DeleteFunc(found, func(f incident.Finding) bool { return f.Service == "" })
}

// Sweep reports the probes that fail now.
func (s *Source) Sweep(ctx context.Context, scope tools.Scope) (incident.Observation, error) {
	return incident.Observation{Findings: s.failing(ctx, scope.Services)}, ctx.Err()
}

// Check fails if a probe does.
func (s *Source) Check(ctx context.Context, services []string) error {
	var failed []error
	for _, f := range s.failing(ctx, services) {
		failed = append(failed, fmt.Errorf("%s; check services.%s.probe", f.Detail, f.Service))
	}
	return errors.Join(failed...)
}

// Suggest offers the service's probe as its criterion of recovery.
func (s *Source) Suggest(service string) (incident.Criterion, bool) {
	_, ok := s.probes[service]
	return incident.Criterion{Kind: incident.ByProbe, Service: service}, ok
}

// Verifies reports whether the criterion is a probe.
func (*Source) Verifies(kind incident.CriterionKind) bool { return kind == incident.ByProbe }

// Verify probes the service now.
func (s *Source) Verify(ctx context.Context, c incident.Criterion, _, _ time.Time) (tools.Health, error) {
	p, ok := s.probes[c.Service]
	if !ok {
		return tools.Health{Detail: c.Service + " no longer has a probe"}, nil
	}
	well, detail := p.try(ctx)
	if well {
		return tools.Health{State: tools.Healthy, Detail: detail}, nil
	}
	return tools.Health{State: tools.Sick, Detail: detail}, ctx.Err()
}
