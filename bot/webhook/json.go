package webhook

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"deputy/internal/incident"
)

const maxDepth = 100

// prepare drops a byte order mark and refuses what is not an object or a list, or is nested too deeply.
func prepare(body []byte) ([]byte, error) {
	body, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if body = bytes.TrimSpace(body); err != nil || len(body) == 0 || body[0] != '{' && body[0] != '[' {
		return nil, incident.Invalid("The body must be a JSON object.")
	}
	return body, CheckDepth(body)
}

// CheckDepth refuses JSON that is nested too deeply.
func CheckDepth(body []byte) error {
	depth := 0
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '"':
			for i++; i < len(body) && body[i] != '"'; i++ {
				if body[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			if depth++; depth > maxDepth {
				return incident.Invalid("The JSON is nested more than %d deep.", maxDepth)
			}
		case '}', ']':
			depth--
		}
	}
	return nil
}

// unmarshal words its errors for the sender's operator.
func unmarshal[T any](body []byte, into *T) error {
	err := json.Unmarshal(body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{reflect.String: "text", reflect.Int: "a whole number", reflect.Slice: "a list"}[wrong.Type.Kind()]
		return incident.Invalid("%.100s must be %s.", cmp.Or(wrong.Field, "The body"), cmp.Or(want, "an object"))
	} else if refusal, ok := errors.AsType[*incident.Refusal](err); ok {
		return refusal
	} else if err != nil {
		// The standard library is slower, but says where and why.
		if syntax, ok := errors.AsType[*stdjson.SyntaxError](stdjson.Unmarshal(body, new(struct{}))); ok {
			err = fmt.Errorf("at byte %d, %w", syntax.Offset, syntax)
		}
		return incident.Invalid("The body is not valid JSON: %.200s.", err.Error())
	}
	return nil
}

// each reads one object, or a list of them, and converts all or none.
func each[In, Out any](body []byte, convert func(In) (Out, error)) ([]Out, error) {
	many, items := body[0] == '[', make([]In, 1)
	var err error
	if many {
		items = nil
		err = unmarshal(body, &items)
	} else {
		err = unmarshal(body, &items[0])
	}
	if err != nil {
		return nil, err
	}
	var converted []Out
	for i, item := range items {
		out, err := convert(item)
		if err != nil && many {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		} else if err != nil {
			return nil, err
		}
		converted = append(converted, out)
	}
	return converted, nil
}

// A text is a field that people write by hand. A number or a structure there is kept as it was written.
type text string

func (t *text) UnmarshalJSON(raw []byte) error {
	s := string(raw)
	if s == "null" {
		return nil
	}
	var err error
	if strings.HasPrefix(s, `"`) {
		err = json.Unmarshal(raw, &s)
	}
	*t = text(strings.TrimSpace(s))
	return err
}

// either returns the first of a field's spellings that is set.
func either(spellings ...text) string { return string(cmp.Or(spellings...)) }

var timeLayouts = []string{"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05Z07", "2006-01-02 15:04Z07:00",
	"2006-01-02 15:04:05 Z07:00", "2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05 UTC", "2006-01-02 15:04:05 -0700 MST",
	time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 GMT", "Mon Jan _2 15:04:05 UTC 2006"}

// parseTime reads a time that has a zone, or Unix time in any unit. Empty is the zero time.
func parseTime(field, s string) (time.Time, error) {
	if s == "" {
		return time.Time{}, nil
	}
	// Year 1 is how Go programs write "none". Other far years are mistakes, and some cannot be stored.
	sane := func(t time.Time) bool { return t.IsZero() || t.Year() >= 1970 && t.Year() < 3000 }
	if t, err := time.Parse(time.RFC3339, s); err == nil && sane(t) {
		return t.UTC(), nil
	}
	if n, err := strconv.ParseFloat(s, 64); err == nil && n >= 1e9 && n < 1e19 {
		for n >= 1e11 {
			n /= 1000
		}
		if n >= 1e9 && n < 1e10 {
			return time.UnixMilli(int64(n*1000 + 0.5)).UTC(), nil
		}
	}
	spaced := strings.ToUpper(s)
	if len(spaced) > 10 && spaced[10] == 'T' && spaced[4] == '-' {
		spaced = spaced[:10] + " " + spaced[11:]
	}
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, spaced); err == nil && sane(t) {
			return t.UTC(), nil
		}
	}
	return time.Time{}, incident.Invalid("%s is %.40q. Write a time with its zone, such as 2027-01-05T03:00:00Z, or Unix seconds.", field, s)
}
