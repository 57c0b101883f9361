package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"deputy/internal/incident"
	"deputy/tools"
)

var (
	namespaceFields = []string{"kubernetes.namespace", "kubernetes.namespace_name"}
	levelFields     = []string{"log.level", "level", "severity", "severityText", "severity_text"}
)

// A search asks for a service's newest lines in [from, to).
type search struct {
	service, text string
	from, to      time.Time
	limit         int
}

type result struct {
	lines []incident.LogLine
	cut   bool
	err   error
}

// An object is a piece of the query language. Values go in as JSON strings, never as query text.
type object map[string]any

func anyOf(clauses []object) object {
	return object{"bool": object{"should": clauses, "minimum_should_match": 1}}
}

// A mapping holds the fields that exist, each with its types.
type mapping map[string]gjson.Result

// equals matches a whole value. On a text field a term would match any one word of it, so it takes the keyword.
func (m mapping) equals(value string, fields ...string) (clauses []object) {
	for _, field := range fields {
		for _, name := range []string{field, field + ".keyword"} {
			if types := m[name]; types.Exists() && !types.Get("text").Exists() && !types.Get("object").Exists() {
				clauses = append(clauses, object{"term": object{name: value}})
			}
		}
	}
	return clauses
}

func (s *Source) mapping(ctx context.Context) (mapping, error) {
	fields := slices.Concat(s.services, s.messages, levelFields, namespaceFields, slices.Collect(maps.Keys(s.config.Filters)))
	answer, err := s.call(ctx, http.MethodGet, "_field_caps?fields="+url.QueryEscape(s.config.TimeField+","+strings.Join(fields, ",")+","+strings.Join(fields, ".keyword,")+".keyword"), nil)
	m := mapping(answer.Get("fields").Map())
	switch {
	case err != nil:
	case !m[s.config.TimeField].Exists():
		err = incident.NotFound("No index like %s has the field %s. Check index and time_field.", s.config.Index, s.config.TimeField)
	case m.equals("", s.services...) == nil:
		err = incident.NotFound("No index like %s has a keyword field that names a service. Set service_field.", s.config.Index)
	case !slices.ContainsFunc(s.messages, func(field string) bool { return m[field].Exists() }):
		err = incident.NotFound("No index like %s has a field that holds the line. Set message_field.", s.config.Index)
	}
	for field := range s.config.Filters {
		if err == nil && m.equals("", field) == nil {
			err = incident.NotFound("No index like %s has the keyword field %s, which filters names.", s.config.Index, field)
		}
	}
	return m, err
}

var word = regexp.MustCompile(`[a-z]+|[0-9]+`)

func (s *Source) query(m mapping, scope tools.Scope, q search) object {
	filter := []object{anyOf(m.equals(q.service, s.services...)),
		{"range": object{s.config.TimeField: object{"gte": q.from.UnixMilli(), "lt": q.to.UnixMilli(), "format": "epoch_millis"}}}}
	for field, value := range s.config.Filters {
		filter = append(filter, anyOf(m.equals(value, field)))
	}
	if namespace := scope.Labels["namespace"]; namespace != "" && m.equals(namespace, namespaceFields...) != nil {
		var has []object
		for _, field := range namespaceFields {
			has = append(has, object{"exists": object{"field": field}})
		}
		filter = append(filter, anyOf(append(m.equals(namespace, namespaceFields...), object{"bool": object{"must_not": has}})))
	}
	// An index holds words, so it can only narrow the search to lines with the text's longest one. The caller checks the rest.
	if words := word.FindAllString(strings.ToLower(q.text), -1); len(words) > 0 {
		longest := slices.MaxFunc(words, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
		var holds []object
		for _, field := range slices.Concat(s.messages, levelFields) {
			if types := m[field]; types.Get("text").Exists() || types.Get("keyword").Exists() || types.Get("match_only_text").Exists() || types.Get("wildcard").Exists() {
				holds = append(holds, object{"wildcard": object{field: object{"value": "*" + longest[:min(len(longest), 40)] + "*", "case_insensitive": true}}})
			}
		}
		filter = append(filter, anyOf(holds))
	}
	return object{"size": q.limit + 1, "track_total_hits": false, "timeout": "8s", "_source": slices.Concat(s.messages, levelFields),
		"sort":  []object{{s.config.TimeField: object{"order": "desc", "unmapped_type": "date", "numeric_type": "date"}}},
		"query": object{"bool": object{"filter": filter}}}
}

// run makes all the searches in one request.
func (s *Source) run(ctx context.Context, scope tools.Scope, searches []search) ([]result, error) {
	m, err := s.mapping(ctx)
	if err != nil || len(searches) == 0 {
		return nil, err
	}
	var body bytes.Buffer
	for _, q := range searches {
		body.WriteString("{}\n")
		if err := json.NewEncoder(&body).Encode(s.query(m, scope, q)); err != nil {
			return nil, err
		}
	}
	answer, err := s.call(ctx, http.MethodPost, "_msearch?filter_path=responses.status,responses.error,responses.timed_out,responses._shards.failed,responses.hits.hits._source,responses.hits.hits.sort", body.Bytes())
	responses := answer.Get("responses").Array()
	if err != nil || len(responses) != len(searches) {
		return nil, cmp.Or(err, fmt.Errorf("%d searches got %d answers", len(searches), len(responses)))
	}
	results := make([]result, len(searches))
	for i, response := range responses {
		results[i] = s.decode(searches[i], response)
	}
	return results, nil
}

func (s *Source) decode(q search, response gjson.Result) (r result) {
	if failure := response.Get("error"); failure.Exists() {
		r.err = fmt.Errorf("the search failed: %s", cmp.Or(failure.Get("root_cause.0.reason").Str, failure.Get("reason").Str))
	} else if response.Get("timed_out").Bool() || response.Get("_shards.failed").Int() > 0 {
		r.err = incident.Unavailable("Some shards of %s gave no answer.", s.config.Index)
	}
	origin, hits := &incident.Origin{Source: s.name, Query: fmt.Sprintf("service %q in %s", q.service, s.config.Index)}, response.Get("hits.hits").Array()
	r.cut = len(hits) > q.limit
	for _, hit := range slices.Backward(hits[:min(len(hits), q.limit)]) {
		document := hit.Get("_source")
		text := strings.TrimRight(first(document, s.messages), "\r\n")
		if level := first(document, levelFields); text != "" && !strings.Contains(text, level) {
			text = level + " " + text
		}
		if text != "" {
			r.lines = append(r.lines, incident.LogLine{At: time.UnixMilli(hit.Get("sort.0").Int()).UTC(), Service: q.service, Text: text, Origin: origin})
		}
	}
	return r
}

// first returns the first of the fields that holds text. A document may nest a dotted name, or hold it as one key.
func first(document gjson.Result, fields []string) string {
	for _, field := range fields {
		key := gjson.Escape(field)
		if text := cmp.Or(document.Get(key).Str, document.Get(strings.ReplaceAll(key, `\.`, ".")).Str); text != "" {
			return text
		}
	}
	return ""
}
