package console

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"deputy/internal/phrase"
	"deputy/policy"
)

// apiDocs is as public as the OpenAPI document that it is drawn from.
func (c *console) apiDocs(v *visit) error {
	if err := c.recognise(v); err != nil && !errors.Is(err, policy.ErrUnknownCredential) {
		return err
	}
	groups := map[string][]*huma.Operation{}
	for _, path := range slices.Sorted(maps.Keys(c.OpenAPI.Paths)) {
		item := c.OpenAPI.Paths[path]
		for _, op := range []*huma.Operation{item.Get, item.Post, item.Put, item.Delete} {
			if op != nil {
				groups[op.Tags[0]] = append(groups[op.Tags[0]], op)
			}
		}
	}
	return v.show(apiPage(v, c.OpenAPI, groups))
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// typeName is the name of the type that a schema refers to, or that it lists. It is empty for a plain value.
func typeName(s *huma.Schema) string {
	if s.Items != nil {
		return typeName(s.Items)
	}
	return strings.TrimPrefix(s.Ref, "#/components/schemas/")
}

func typeWords(s *huma.Schema) string {
	if s.Items != nil {
		return "list of " + typeWords(s.Items)
	} else if s.Format == "date-time" {
		return "time"
	}
	return cmp.Or(typeName(s), s.Type, "JSON")
}

// bounds words a schema's choices, range and default.
func bounds(s *huma.Schema) string {
	var parts []string
	if len(s.Enum) > 0 {
		parts = append(parts, "one of "+strings.Join(strings.Fields(strings.Trim(fmt.Sprint(s.Enum), "[]")), ", "))
	}
	if s.Minimum != nil && s.Maximum != nil {
		parts = append(parts, fmt.Sprintf("%.0f to %.0f", *s.Minimum, *s.Maximum))
	}
	if s.Default != nil {
		parts = append(parts, fmt.Sprint("default ", s.Default))
	}
	return phrase.Dots(parts...)
}

// bodyOf returns the schema of a request or an answer, if it has one.
func bodyOf(content map[string]*huma.MediaType) *huma.Schema {
	for _, kind := range sortedKeys(content) {
		return content[kind].Schema
	}
	return nil
}

func curl(op *huma.Operation) string {
	line := `curl -H "Authorization: Bearer $TOKEN"`
	if op.Method != "GET" {
		line += " -X " + op.Method
	}
	if op.RequestBody != nil && op.RequestBody.Required {
		line += " --data-binary @FILE"
	}
	return line + ` "$DEPUTY` + op.Path + `"`
}
