// Package loki reads logs from Grafana Loki, with no configuration for each service.
package loki

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/tools"
)

// Config is the sources.loki section.
type Config struct {
	// LinkURL is the address of a Grafana whose Explore page can reach this Loki.
	remote.Endpoint `yaml:",inline"`
	// Datasource is the uid of this Loki in that Grafana. Default "loki".
	Datasource string `yaml:"datasource"`
	// ServiceLabels are read for a stream's service before the usual ones, such as service, app and job.
	ServiceLabels []string `yaml:"service_labels"`
	// Labels limits reads to streams with these values, for a server that several environments share.
	Labels map[string]string `yaml:"labels"`
	// MaxServices is the most services that one sweep reads. Default 20.
	MaxServices int `yaml:"max_services"`
}

// A Source is one Loki server.
type Source struct {
	config Config
	client *http.Client
}

var labelName = regexp.MustCompile(`^[a-zA-Z_]\w*$`)

// New checks the configuration. It does not connect.
func New(c Config) (*Source, error) {
	client, err := c.Client()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.AppendSeq(slices.Clone(c.ServiceLabels), maps.Keys(c.Labels)) {
		if !labelName.MatchString(name) {
			return nil, fmt.Errorf("%q is not a label name: use letters, digits and underscores", name)
		}
	}
	if c.MaxServices < 0 {
		return nil, errors.New("max_services must be above 0")
	}
	c.MaxServices, c.Datasource = cmp.Or(c.MaxServices, 20), cmp.Or(c.Datasource, "loki")
	return &Source{c, client}, nil
}

// Name is what evidence calls this source.
func (*Source) Name() string { return "loki" }

// Check connects, and makes sure that each service has logged in the last day.
func (s *Source) Check(ctx context.Context, services []string) error {
	now := time.Now()
	d, err := s.directory(ctx, tools.Scope{From: now.Add(-24 * time.Hour), To: now})
	if missing := d.missing(services); err == nil && len(missing) > 0 {
		return fmt.Errorf("no stream names %s; set service_labels to the label that holds a service's name", strings.Join(missing, ", "))
	}
	return err
}

// maxEntries is the most that Loki returns by default.
const maxEntries = 5000

// Search returns the service's newest lines that contain text, oldest first.
func (s *Source) Search(ctx context.Context, scope tools.Scope, service, text string, limit int) ([]incident.LogLine, bool, error) {
	scope = bounded(scope)
	d, err := s.directory(ctx, scope)
	if err != nil || d.labels[service] == "" {
		return nil, false, err
	}
	query := s.selector(scope, d.labels[service], service)
	if text != "" {
		query += " |~ " + strconv.Quote("(?i)"+regexp.QuoteMeta(strings.ToValidUTF8(text, "\uFFFD")))
	}
	return s.lines(ctx, service, query, stretch{scope.From, scope.To, min(max(limit, 0), maxEntries-1)})
}

// bounded fills in a scope, and makes its end exclusive, as Loki's is.
func bounded(scope tools.Scope) tools.Scope {
	scope = scope.Bounded()
	scope.To = scope.To.Add(time.Nanosecond)
	return scope
}

func (s *Source) selector(scope tools.Scope, label, service string) string {
	return "{" + strings.Join(append([]string{tools.MatchServices(label, service)}, s.matchers(scope)...), ",") + "}"
}

func (s *Source) matchers(scope tools.Scope) []string {
	matchers := scope.Matchers()
	for _, label := range slices.Sorted(maps.Keys(s.config.Labels)) {
		matchers = append(matchers, label+"="+strconv.Quote(s.config.Labels[label]))
	}
	return matchers
}

// get decodes the data of one answer.
func get[T any](ctx context.Context, s *Source, path string, from, to time.Time, params url.Values) (T, error) {
	var answer struct {
		Status string
		Data   T
	}
	params.Set("start", from.UTC().Format(time.RFC3339Nano))
	params.Set("end", to.UTC().Format(time.RFC3339Nano))
	body, err := remote.Get(ctx, s.client, strings.TrimRight(s.config.URL, "/")+"/loki/api/v1/"+path+"?"+params.Encode())
	if refused, ok := errors.AsType[*remote.StatusError](err); ok {
		switch refused.Status {
		case http.StatusUnauthorized, http.StatusForbidden:
			err = fmt.Errorf("%w; check tenant, and token or username and password", err)
		case http.StatusNotFound:
			err = fmt.Errorf("%w; check url, which ends before /loki/api", err)
		}
	}
	if err != nil {
		return answer.Data, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer.Data, fmt.Errorf("cannot read the answer: %w", err)
	} else if answer.Status != "success" {
		return answer.Data, errors.New("the answer is not Loki's; check url")
	}
	return answer.Data, nil
}

// A stretch is a span of time, of which the newest lines are read, up to a limit.
type stretch struct {
	from, to time.Time
	limit    int
}

// maxLine is the most that is kept of one line.
const maxLine = 8 << 10

// lines returns the newest lines of a stretch, oldest first, and whether it has more.
func (s *Source) lines(ctx context.Context, service, query string, in stretch) ([]incident.LogLine, bool, error) {
	data, err := get[struct {
		Result []struct{ Values [][2]string }
	}](ctx, s, "query_range", in.from, in.to, url.Values{"query": {query}, "limit": {strconv.Itoa(in.limit + 1)}, "direction": {"backward"}})
	if err != nil {
		return nil, false, err
	}
	origin := &incident.Origin{Source: s.Name(), Query: query, Link: s.link(query, in)}
	var lines []incident.LogLine
	for _, stream := range data.Result {
		for _, entry := range slices.Backward(stream.Values) {
			nanos, err := strconv.ParseInt(entry[0], 10, 64)
			if err != nil {
				return nil, false, fmt.Errorf("a line's time is %.30q, not nanoseconds", entry[0])
			}
			text := entry[1]
			if len(text) > maxLine {
				text = strings.ToValidUTF8(text[:maxLine], "") + "…"
			}
			lines = append(lines, incident.LogLine{At: time.Unix(0, nanos).UTC(), Service: service, Text: text, Origin: origin})
		}
	}
	slices.SortStableFunc(lines, func(a, b incident.LogLine) int { return a.At.Compare(b.At) })
	extra := max(0, len(lines)-in.limit)
	return lines[extra:], extra > 0, nil
}

func (s *Source) link(query string, in stretch) string {
	if s.config.LinkURL == "" {
		return ""
	}
	text := func(v string) []byte { quoted, _ := json.Marshal(v); return quoted }
	pane := fmt.Sprintf(`{"a":{"datasource":%s,"queries":[{"refId":"A","expr":%s}],"range":{"from":"%d","to":"%d"}}}`,
		text(s.config.Datasource), text(query), in.from.UnixMilli(), in.to.UnixMilli()+1)
	return strings.TrimRight(s.config.LinkURL, "/") + "/explore?" + url.Values{"schemaVersion": {"1"}, "panes": {pane}}.Encode()
}
