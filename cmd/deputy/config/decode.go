package config

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"

	"deputy/internal/phrase"
	"deputy/internal/redact"
)

const maxDepth = 100

// decode fills in variables after parsing, so a value can never add keys, and
// checks the tree against the target's type first, so an error can name its
// line and setting without repeating a secret.
func decode(text []byte, into *Config, lookup func(string) (string, bool), from paths) error {
	var document, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return fmt.Errorf("not valid YAML: %s%s", phrase.OneLine(strings.TrimPrefix(err.Error(), "yaml: ")), likelySlip(text))
	}
	if err := decoder.Decode(&extra); !errors.Is(err, io.EOF) && (err != nil || len(extra.Content) > 0 && !isNull(extra.Content[0])) {
		return errors.New("there is more after a line of ---; keep all settings in one document")
	}
	if err := expand(&document, lookup, 0); err != nil || len(document.Content) == 0 {
		return err
	}
	if err := (checker{from, map[checked]bool{}}).check(document.Content[0], reflect.TypeFor[Config](), ""); err != nil {
		return err
	}
	if err := document.Decode(into); err != nil {
		return errors.New(phrase.OneLine(err.Error()))
	}
	return nil
}

// slips are what pasting and typing do to YAML, and its parser cannot name.
var slips = []struct {
	pattern *regexp.Regexp
	mend    string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*\S`), "is indented with a tab; use spaces"},
	{regexp.MustCompile(`(?m)^ *([\w-]+:)?\x{a0}`), "has a no-break space; type an ordinary one"},
	{regexp.MustCompile(`(?m)^[^#\n$]*[{\[]([^#\n]*[:,] )? *\$\{`), `has a variable inside brackets; quote it, as "${NAME}"`},
}

func likelySlip(text []byte) string {
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(text); at != nil {
			return fmt.Sprintf("; line %d %s", 1+bytes.Count(text[:at[0]], []byte("\n")), slip.mend)
		}
	}
	return ""
}

var variable = regexp.MustCompile(`\$?\$\{([A-Za-z_]\w*)\}`)

// misspelt is a whole value in another program's way of naming a variable. Taken as text, it would be a secret that anyone can guess.
var misspelt = regexp.MustCompile(`^(\$[A-Z][A-Z0-9_]*|\$\([A-Z][A-Z0-9_]*\)|\$\{\w*[^\w}][^}]*\}+)$`)

// Escape keeps a value from being read as a variable.
func Escape(value string) string { return variable.ReplaceAllString(value, "$$$0") }

func expand(n *yaml.Node, lookup func(string) (string, bool), depth int) (err error) {
	if depth > maxDepth {
		return fmt.Errorf("line %d: nested more than %d deep", n.Line, maxDepth)
	}
	for _, child := range n.Content {
		if err := expand(child, lookup, depth+1); err != nil {
			return err
		}
	}
	if n.Kind == yaml.ScalarNode && misspelt.MatchString(n.Value) {
		return fmt.Errorf("line %d: write a variable as ${NAME}, in braces and with no default", n.Line)
	}
	if n.Kind != yaml.ScalarNode || !variable.MatchString(n.Value) {
		return nil
	}
	n.Value = variable.ReplaceAllStringFunc(n.Value, func(found string) string {
		if strings.HasPrefix(found, "$$") {
			return found[1:]
		}
		name := found[2 : len(found)-1]
		value, set := lookup(name)
		if value = strings.TrimSpace(value); (!set || value == "") && err == nil {
			err = fmt.Errorf("line %d: the environment variable %s is not set; set it, or remove the line", n.Line, name)
		}
		if redact.Value(name, value) != value { // it may end up in a URL, where no type marks it
			redact.Learn(value)
		}
		return value
	})
	return err
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// A checker remembers what it has checked, since anchors can repeat a node without end.
type checker struct {
	paths
	done map[checked]bool
}

type checked struct {
	*yaml.Node
	reflect.Type
}

func (c checker) check(n *yaml.Node, t reflect.Type, path string) error {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if c.done[checked{n, t}] || isNull(n) || t.Kind() == reflect.Interface || t == reflect.TypeFor[yaml.Node]() {
		return nil
	}
	c.done[checked{n, t}] = true
	custom := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[yaml.Unmarshaler]())
	switch {
	case custom && n.Kind == yaml.ScalarNode:
		return checkValue(n, t, path)
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return c.checkMapping(n, t, path)
	case t.Kind() != reflect.Slice:
		return checkValue(n, t, path)
	case n.Kind != yaml.SequenceNode: // one item, written without its dash
		*n = yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Line: n.Line, Content: []*yaml.Node{new(*n)}}
	}
	for _, item := range n.Content {
		if err := c.check(item, t.Elem(), path); err != nil {
			return err
		}
	}
	return nil
}

func (c checker) checkMapping(n *yaml.Node, t reflect.Type, path string) error {
	if n.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: %s must hold settings, written as name: value", n.Line, nameOf(path))
	}
	fields, seen := fieldsOf(t), map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value, inner := pair[0], pair[1], t
		switch {
		case key.Value == "<<" && value.Kind == yaml.SequenceNode:
			inner = reflect.SliceOf(t)
		case key.Value == "<<":
		case t.Kind() == reflect.Map:
			inner = t.Elem()
		default:
			key.Value = strings.ReplaceAll(strings.ToLower(key.Value), "-", "_")
			if inner = fields[key.Value]; inner == nil {
				return unknownKey(key, path, slices.Sorted(maps.Keys(fields)))
			}
			c.resolve(key.Value, value)
		}
		setting := strings.TrimPrefix(path+"."+key.Value, ".")
		if seen[key.Value] {
			return fmt.Errorf("line %d: %s is set twice", key.Line, setting)
		}
		seen[key.Value] = true
		if err := c.check(value, inner, setting); err != nil {
			return err
		}
	}
	return nil
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return fields
	}
	for field := range t.Fields() {
		switch name, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case option == "inline":
			maps.Copy(fields, fieldsOf(field.Type))
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	return fields
}

func unknownKey(key *yaml.Node, path string, known []string) error {
	name := key.Value[:min(len(key.Value), 60)]
	hint := "it takes " + strings.Join(known, ", ")
	for _, candidate := range known {
		if levenshtein.ComputeDistance(name, candidate) <= max(2, len(candidate)/4) {
			hint = "did you mean " + candidate + "?"
		}
	}
	return fmt.Errorf("line %d: %s has no setting %q; %s", key.Line, nameOf(path), name, hint)
}

func nameOf(path string) string {
	if path == "" {
		return "the configuration"
	}
	return path
}

func checkValue(n *yaml.Node, t reflect.Type, path string) error {
	want := "text"
	switch {
	case t == reflect.TypeFor[time.Duration]():
		want, n.Value, n.Tag = "a duration with a unit, like 30s, 2m or 1h", strings.ToLower(strings.ReplaceAll(n.Value, " ", "")), "!!str"
		if days, ok := strings.CutSuffix(n.Value, "d"); ok {
			if hours, err := time.ParseDuration(days + "h"); err == nil {
				n.Value = (24 * hours).String()
			}
		}
	case t.Kind() == reflect.String:
		n.Tag = "!!str" // an id such as 0123 or 1e5 keeps its spelling
		redact.LearnURL(n.Value)
	case t.Kind() == reflect.Bool:
		want, n.Value, n.Tag, n.Style = "true or false", strings.ToLower(n.Value), "", 0
	case t.Kind() != reflect.Struct:
		want, n.Tag, n.Style = "a number", "", 0
		if t.Kind() != reflect.Float64 && strings.Contains(n.Value, ".") {
			return fmt.Errorf("line %d: %s must be a whole number", n.Line, path)
		}
	}
	if n.Kind != yaml.ScalarNode {
		return fmt.Errorf("line %d: %s must be %s; quote it if it holds brackets or a colon", n.Line, path, want)
	}
	target := reflect.New(t).Interface()
	if text, ok := target.(encoding.TextUnmarshaler); ok {
		if err := text.UnmarshalText([]byte(n.Value)); err != nil {
			return fmt.Errorf("line %d: %s: %w", n.Line, path, err)
		}
	} else if n.Decode(target) != nil {
		return fmt.Errorf("line %d: %s must be %s", n.Line, path, want)
	}
	return nil
}
