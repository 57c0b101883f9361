// Package opensearch reads logs from OpenSearch or Elasticsearch. It uses only
// the two calls that they share, field capabilities and multi-search, because each one's own client refuses the other.
package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/tools"
)

// Config is the sources.opensearch or sources.elasticsearch section.
type Config struct {
	remote.Endpoint `yaml:",inline"`
	// Index is a pattern, or several with commas. The default, *, is every index that is not hidden.
	Index string `yaml:"index"`
	// TimeField defaults to @timestamp.
	TimeField string `yaml:"time_field"`
	// ServiceField and MessageField default to those that the usual shippers write.
	ServiceField string `yaml:"service_field"`
	MessageField string `yaml:"message_field"`
	// Filters limits reads to documents with these values, for a cluster that several environments share.
	Filters map[string]string `yaml:"filters"`
}

// A Source is one cluster.
type Source struct {
	name               string
	config             Config
	client             *http.Client
	services, messages []string // the fields that may hold them
}

// New checks the configuration. Name is the section's. It does not connect.
func New(name string, c Config) (*Source, error) {
	client, err := c.Client()
	c.Index, c.TimeField = cmp.Or(strings.ReplaceAll(c.Index, " ", ""), "*"), cmp.Or(c.TimeField, "@timestamp")
	s := &Source{name, c, client,
		[]string{"service.name", "service", "service_name", "serviceName", "resource.attributes.service.name", "app", "kubernetes.labels.app_kubernetes_io/name",
			"kubernetes.labels.app", "kubernetes.container.name", "kubernetes.container_name", "container.name", "container_name"},
		[]string{"message", "log", "msg", "body", "body.text"}}
	if c.ServiceField != "" {
		s.services = []string{strings.TrimSuffix(c.ServiceField, ".keyword")}
	}
	if c.MessageField != "" {
		s.messages = []string{c.MessageField}
	}
	return s, err
}

// Name is what evidence calls this source.
func (s *Source) Name() string { return s.name }

func (s *Source) call(ctx context.Context, method, endpoint string, body []byte) (gjson.Result, error) {
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(s.config.URL, "/")+"/"+url.PathEscape(s.config.Index)+"/"+endpoint, bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}, errors.New("the address is not a valid URL")
	}
	req.Header.Set("Content-Type", "application/x-ndjson")
	answer, err := remote.Do(s.client, req)
	if refused, ok := errors.AsType[*remote.StatusError](err); ok {
		switch refused.Status {
		case http.StatusUnauthorized, http.StatusForbidden:
			err = incident.Forbidden("%s refuses Deputy (HTTP %d). Check its credentials, and that they may read %s.", s.name, refused.Status, s.config.Index)
		case http.StatusNotFound:
			err = incident.NotFound("%s has no index %s. Check url and index.", s.name, s.config.Index)
		}
	}
	if err != nil {
		return gjson.Result{}, err
	}
	defer answer.Close()
	text, err := io.ReadAll(answer)
	if err == nil && !gjson.ValidBytes(text) {
		err = incident.Unavailable("The answer is not JSON. Set url to the API of %s, not to its dashboard.", s.name)
	}
	return gjson.ParseBytes(text), err
}

// Check connects, and makes sure that each service has logged in the last day.
func (s *Source) Check(ctx context.Context, services []string) error {
	now := time.Now()
	var searches []search
	for _, service := range services {
		searches = append(searches, search{service: service, from: now.Add(-24 * time.Hour), to: now, limit: 1})
	}
	results, err := s.run(ctx, tools.Scope{}, searches)
	var silent []string
	for i, r := range results {
		if err = cmp.Or(err, r.err); len(r.lines) == 0 {
			silent = append(silent, services[i])
		}
	}
	if err == nil && len(silent) > 0 {
		return fmt.Errorf("no line of the last day names %s; check service_field and message_field", strings.Join(silent, ", "))
	}
	return err
}

const (
	maxServices = 20
	// stretchLines is the most that a sweep reads of one service in each of three stretches of time.
	stretchLines = 500
	searchLines  = 2000
)

// Sweep reads each service's newest lines from before the alert and from after it.
func (s *Source) Sweep(ctx context.Context, scope tools.Scope) (seen incident.Observation, _ error) {
	var searches []search
	for _, service := range scope.Services[:min(len(scope.Services), maxServices)] {
		// Trouble begins a while before its alert, so the lines that show what is normal end earlier.
		early := scope.AlertAt.Add(-scope.AlertAt.Sub(scope.From) / 4)
		for _, stretch := range [][2]time.Time{{scope.From, early}, {early, scope.AlertAt}, {scope.AlertAt, scope.To.Add(time.Millisecond)}} {
			searches = append(searches, search{service: service, from: stretch[0], to: stretch[1], limit: stretchLines})
		}
	}
	results, err := s.run(ctx, scope, searches)
	var cut []string
	var failed error
	for i, r := range results {
		if seen.Logs, failed = append(seen.Logs, r.lines...), cmp.Or(failed, r.err); r.cut {
			cut = append(cut, searches[i].service)
		}
	}
	if cut = append(slices.Compact(cut), scope.Services[min(len(scope.Services), maxServices):]...); len(cut) > 0 {
		seen.Gaps = append(seen.Gaps, incident.Gap{Source: s.name, Reason: "there are more lines than were read for " + strings.Join(cut, ", "), Cut: true})
	}
	if failed != nil {
		seen.Gaps = append(seen.Gaps, incident.Gap{Source: s.name, Reason: failed.Error()})
	}
	return seen, err
}

// Search returns the service's newest lines that contain text, oldest first.
func (s *Source) Search(ctx context.Context, scope tools.Scope, service, text string, limit int) ([]incident.LogLine, bool, error) {
	to := cmp.Or(scope.To, time.Now())
	results, err := s.run(ctx, scope, []search{{service, text, cmp.Or(scope.From, to.Add(-time.Hour)), to.Add(time.Millisecond), searchLines}})
	if err != nil {
		return nil, false, err
	} else if r := results[0]; r.err != nil && len(r.lines) == 0 {
		return nil, false, r.err
	}
	lines, more := tools.Newest(results[0].lines, text, limit)
	return lines, more || results[0].cut || results[0].err != nil, nil
}
