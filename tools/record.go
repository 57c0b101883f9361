package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"deputy/internal/redact"
)

// A Keeper is what Deputy's database does for a configured tool during one call.
type Keeper interface {
	// Reveal returns the value behind a placeholder in this incident's own ticket, and refuses any other.
	Reveal(ctx context.Context, placeholder string) (string, error)
	// Audit puts a query in the event log. If that fails, the query must not run.
	Audit(ctx context.Context, query string) error
}

// Record masks a JSON value, field by field, and words it for people and for the model.
func Record(name string, body []byte) (Result, error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	if decoder.UseNumber(); decoder.Decode(&value) != nil || decoder.More() {
		return Result{}, errors.New("the answer is not one JSON value")
	}
	value, err := maskFields("", value, 0)
	if err != nil {
		return Result{}, err
	}
	r := Result{Text: name + ": " + word(value, false)}
	if list, isList := value.([]any); value == nil || isList && len(list) == 0 {
		r.Text = "No record for " + name + "."
	}
	r.Data, err = json.Marshal(value)
	return r, err
}

func maskFields(key string, value any, depth int) (_ any, err error) {
	if depth > 100 {
		return nil, errors.New("the answer is nested over 100 deep")
	}
	switch v := value.(type) {
	case map[string]any:
		masked := make(map[string]any, len(v))
		for name, field := range v {
			if masked[redact.Text(name)], err = maskFields(key+"."+name, field, depth+1); err != nil {
				return nil, err
			}
		}
		return masked, nil
	case []any:
		for i := range v {
			if v[i], err = maskFields(key, v[i], depth+1); err != nil {
				return nil, err
			}
		}
	case string:
		return maskField(key, v), nil
	case json.Number:
		if masked := maskField(key, v.String()); masked != v.String() {
			return masked, nil
		}
	}
	return value, nil
}

// maskField spares a numeric id that happens to pass for a card's number.
func maskField(key, value string) string {
	lower := strings.ToLower(key)
	if (strings.HasSuffix(lower, ".id") || strings.HasSuffix(lower, "_id") || strings.HasSuffix(key, "Id")) &&
		!strings.Contains(lower, "card") && !strings.Contains(lower, "session") && strings.Trim(value, "0123456789") == "" {
		return value
	}
	return redact.Field(key, value)
}

func word(value any, nested bool) string {
	var parts []string
	switch v := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if v[name] != nil {
				parts = append(parts, name+" "+word(v[name], true))
			}
		}
		if nested {
			return "(" + strings.Join(parts, ", ") + ")"
		}
		return strings.Join(parts, ", ")
	case []any:
		for _, item := range v {
			parts = append(parts, word(item, nested))
		}
		if nested {
			return "[" + strings.Join(parts, ", ") + "]"
		}
		return strings.Join(parts, "; ")
	}
	return fmt.Sprint(value)
}
