// Package github reads a repository's deployments, with their commits, as changes.
package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-github/v93/github"

	"deputy/internal/incident"
	"deputy/internal/remote"
)

// Config is the sources.github section.
type Config struct {
	// URL defaults to https://api.github.com. An Enterprise Server's ends in /api/v3.
	remote.Endpoint `yaml:",inline"`
	// Environment is the one that deployments name. It defaults to the name of Deputy's.
	Environment string `yaml:"environment"`
}

// Client returns one for reads or, if write is set, one that never sends a request twice.
func (c Config) Client(write bool) (*github.Client, error) {
	c.URL = strings.TrimRight(cmp.Or(c.URL, "https://api.github.com"), "/") + "/"
	connect := c.Endpoint.Client
	if write {
		connect = c.WriteClient
	}
	client, err := connect()
	if err != nil {
		return nil, err
	}
	return github.NewClient(github.WithHTTPClient(client), github.WithURLs(&c.URL, &c.URL), github.WithUserAgent("deputy"), github.WithDisableRateLimitCheck())
}

// A Repository is owner/name.
type Repository struct{ Owner, Name string }

func (r Repository) String() string { return r.Owner + "/" + r.Name }

var repository = regexp.MustCompile(`^(?:https?://[^/]+/|git@[^:]+:)?(\w[\w.-]*)/(\.?\w[\w.-]*?)(?:\.git)?/?$`)

// ParseRepository also takes the address that a browser or git shows.
func ParseRepository(text string) (Repository, error) {
	m := repository.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return Repository{}, errors.New("write the repository as owner/name")
	}
	return Repository{m[1], m[2]}, nil
}

// A Source is one GitHub server.
type Source struct {
	Config       Config
	Repositories map[string]Repository // by service
	client       *github.Client
}

// New takes the services' repositories. It does not connect.
func New(c Config, env string, repositories map[string]string) (*Source, error) {
	client, err := c.Client(false)
	if err != nil {
		return nil, fmt.Errorf("sources.github: %w", err)
	}
	c.Environment = cmp.Or(c.Environment, env)
	s := &Source{c, map[string]Repository{}, client}
	for service, text := range repositories {
		if s.Repositories[service], err = ParseRepository(text); err != nil {
			return nil, fmt.Errorf("services.%s.repository: %w", service, err)
		}
	}
	return s, nil
}

// Name is what evidence calls this source.
func (*Source) Name() string { return "github" }

// Check lists each repository's deployments.
func (s *Source) Check(ctx context.Context, _ []string) error {
	for _, service := range slices.Sorted(maps.Keys(s.Repositories)) {
		if _, err := s.list(ctx, s.Repositories[service]); err != nil {
			return err
		}
	}
	return nil
}

// Status returns the HTTP status of a refusal, or 0.
func Status(err error) int {
	_, limited := errors.AsType[*github.RateLimitError](err)
	if _, slowed := errors.AsType[*github.AbuseRateLimitError](err); limited || slowed {
		return http.StatusTooManyRequests
	} else if refused, ok := errors.AsType[*github.ErrorResponse](err); ok && refused.Response != nil {
		return refused.Response.StatusCode
	}
	return 0
}

// Explain turns a failed request for something into a sentence.
func Explain(err error, what string) error {
	var said string
	if refused, ok := errors.AsType[*github.ErrorResponse](err); ok {
		said = refused.Message
	}
	failed, unsent := errors.AsType[*url.Error](err)
	switch status := Status(err); {
	case status == http.StatusTooManyRequests:
		return incident.Unavailable("GitHub is limiting Deputy's requests. Try again later.")
	case status == http.StatusUnauthorized:
		return incident.Forbidden("GitHub does not accept sources.github.token. Renew it.")
	case status == http.StatusForbidden:
		return incident.Forbidden("GitHub's token lacks a permission for %s: %s", what, said)
	case status == http.StatusNotFound:
		return incident.NotFound("GitHub has no %s, or the token cannot see it.", what)
	case status == http.StatusMovedPermanently:
		return incident.NotFound("GitHub has moved %s. Give the repository's new name.", what)
	case status/100 == 4:
		return incident.Conflict("GitHub refuses %s: %s", what, said)
	case unsent && !errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("GitHub cannot be reached: %w", failed.Err)
	}
	return err
}
