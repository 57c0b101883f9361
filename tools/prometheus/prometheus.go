// Package prometheus reads metrics from Prometheus, or any server with its API,
// with no configuration for each service, and judges recovery from them.
//
// A sweep asks which services there are, which metrics each has and how often
// they are scraped, and then reads them all in a few batched range queries.
package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/tools"
)

// Config is the sources.prometheus section.
type Config struct {
	remote.Endpoint `yaml:",inline"`
	// ServiceLabels are read for a series' service before the usual ones, such as service, app and job.
	ServiceLabels []string `yaml:"service_labels"`
	// Labels limits a sweep to series with these values, for a server that several environments share.
	Labels map[string]string `yaml:"labels"`
	// MaxServices is the most services that one sweep reads. Default 60.
	MaxServices int `yaml:"max_services"`
}

// A Source is one Prometheus server.
type Source struct {
	config Config
	api    v1.API
}

// New checks the configuration. It does not connect.
func New(c Config) (*Source, error) {
	httpClient, err := c.Client()
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(api.Config{Address: c.URL, Client: httpClient})
	if err != nil {
		return nil, errors.New("url is not a valid address")
	}
	for _, name := range slices.AppendSeq(slices.Clone(c.ServiceLabels), maps.Keys(c.Labels)) {
		if !model.LegacyValidation.IsValidLabelName(name) {
			return nil, fmt.Errorf("%q is not a label name: use letters, digits and underscores", name)
		}
	}
	if c.MaxServices < 0 {
		return nil, errors.New("max_services must be above 0")
	}
	c.MaxServices = cmp.Or(c.MaxServices, 60)
	return &Source{config: c, api: v1.NewAPI(client)}, nil
}

// Name is what evidence calls this source.
func (*Source) Name() string { return "prometheus" }

// Check connects, and makes sure that each service has series under one of the service labels.
func (s *Source) Check(ctx context.Context, services []string) error {
	now := time.Now()
	if _, err := s.instant(ctx, "vector(1)", now); err != nil || len(services) == 0 {
		return err
	}
	w := s.newSweep(tools.Scope{Services: services, To: now})
	if err := w.takeInventory(ctx, services); err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(services), func(name string) bool {
		return slices.ContainsFunc(w.metrics, func(m *metric) bool { return slices.Contains(m.services, name) })
	})
	if len(missing) > 0 {
		return fmt.Errorf("no series names %s; set service_labels to the label that holds a service's name", strings.Join(missing, ", "))
	}
	return nil
}

func (s *Source) instant(ctx context.Context, query string, at time.Time) (model.Vector, error) {
	value, _, _, err := s.api.Query(ctx, query, at)
	if err != nil {
		return nil, plain(err)
	}
	switch v := value.(type) {
	case model.Vector:
		return v, nil
	case *model.Scalar:
		return model.Vector{{Value: v.Value}}, nil
	}
	return nil, errors.New("the query does not give an instant vector")
}

// plain rewrites a client's error without the URL, which may hold a credential, and with the mend.
func plain(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%w; check url", failed.Err)
	}
	if refused, ok := errors.AsType[*v1.Error](err); ok {
		switch refused.Type {
		case v1.ErrClient:
			return fmt.Errorf("%s; check url, and token or username and password", refused.Msg)
		case v1.ErrBadResponse:
			return fmt.Errorf("the answer is not Prometheus's (%.100s); check url", refused.Msg)
		}
	}
	return err
}

func (s *Source) origin(query string, from, to time.Time) incident.Origin {
	o := incident.Origin{Source: s.Name(), Query: query}
	if s.config.LinkURL != "" {
		o.Link = strings.TrimRight(s.config.LinkURL, "/") + "/graph?" + url.Values{
			"g0.expr":        {query},
			"g0.tab":         {"0"},
			"g0.range_input": {span(to.Sub(from))},
			"g0.end_input":   {to.UTC().Format(time.DateTime)},
		}.Encode()
	}
	return o
}
