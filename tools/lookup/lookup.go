// Package lookup turns HTTP endpoints in the configuration into read tools. The
// address is the operator's; only arguments that match their patterns go into it.
package lookup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/remote"
	"deputy/tools"
)

// Config is one entry of sources.lookups. {name} in an address or in SQL stands for an argument.
type Config struct {
	remote.Endpoint `yaml:",inline"`
	// About tells the model what the lookup returns.
	About string `yaml:"about"`
	// Args gives each argument's regular expression, which must match the whole of it.
	Args map[string]string `yaml:"args"`
	// Roles limit the tool to people who hold one. By default every responder, the model and runbook checks may use it.
	Roles []string `yaml:"roles"`
	// Alternative is asked when the endpoint stays down. By default there is none.
	Alternative *Alternative `yaml:"alternative"`
}

// An Alternative is another endpoint, or a query for sources.sql. It should answer in the same shape.
type Alternative struct {
	remote.Endpoint `yaml:",inline"`
	SQL             string `yaml:"sql"`
	// List gives all of the query's rows. By default the record is its one row.
	List bool `yaml:"list"`
}

// A Database runs guarded queries.
type Database interface {
	Allows(query string) error
	Rows(ctx context.Context, scope tools.Scope, query string, args ...any) ([]json.RawMessage, bool, error)
}

// A source returns a record as JSON, which is null if there is none.
type source func(ctx context.Context, scope tools.Scope, args map[string]string) ([]byte, error)

type lookup struct {
	name                 string
	patterns             map[string]*regexp.Regexp
	primary, alternative source
}

var (
	validName   = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)
	placeholder = regexp.MustCompile(`\{[a-z][a-z0-9_]*\}`)
)

// New makes a lookup's tool. The database may be nil.
func New(name string, c Config, db Database) (tool tools.Tool, err error) {
	l := &lookup{name: name, patterns: map[string]*regexp.Regexp{}}
	schema := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, Required: slices.Sorted(maps.Keys(c.Args)),
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}}}
	if !validName.MatchString(name) {
		return tool, errors.New("a lookup's name is lower-case letters, digits and _")
	}
	for arg, pattern := range c.Args {
		if _, err := regexp.Compile(pattern); err != nil || pattern == "" || !validName.MatchString(arg) {
			return tool, fmt.Errorf("args.%s needs a lower-case name and a valid regular expression", arg)
		}
		l.patterns[arg], schema.Properties[arg] = regexp.MustCompile(`^(?:`+pattern+`)$`), &jsonschema.Schema{Type: "string", Description: "matches " + pattern}
	}
	if l.primary, err = l.overHTTP(c.Endpoint); err != nil {
		return tool, err
	}
	switch alt := c.Alternative; {
	case alt == nil:
	case (alt.SQL == "") == (alt.URL == ""):
		err = errors.New("give it either url or sql")
	case alt.SQL == "":
		l.alternative, err = l.overHTTP(alt.Endpoint)
	default:
		l.alternative, err = l.overSQL(db, *alt)
	}
	if err != nil {
		return tool, fmt.Errorf("alternative: %w", err)
	}
	return tools.Tool{Name: name, Description: cmp.Or(c.About, "Look up a record."), Schema: schema, Roles: c.Roles, Needs: l.takes, Run: l.run}, nil
}

func (l *lookup) takes(value string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(l.patterns)), func(p *regexp.Regexp) bool { return p.MatchString(value) })
}

// patience leaves the alternative time to answer when the endpoint hangs.
const patience = 4 * time.Second

func (l *lookup) run(ctx context.Context, scope tools.Scope, raw json.RawMessage) (tools.Result, error) {
	var given map[string]string
	if err := json.Unmarshal(raw, &given); err != nil {
		return tools.Result{}, incident.Invalid("The arguments of %s are wrong: %v", l.name, err)
	}
	args, shown := map[string]string{}, []string{l.name}
	for _, name := range slices.Sorted(maps.Keys(l.patterns)) {
		value, err := l.argument(ctx, scope, name, given[name])
		if err != nil {
			return tools.Result{}, err
		}
		args[name], shown = value, append(shown, redact.Field(name, strings.TrimSpace(given[name])))
	}
	ask := func(from source) (tools.Result, error) {
		limited, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return tools.Retry(limited, func(ctx context.Context) (tools.Result, error) {
			body, err := from(ctx, scope, args)
			if err != nil {
				return tools.Result{}, err
			}
			for name, value := range args {
				if redact.Masked(given[name]) {
					body = bytes.ReplaceAll(body, []byte(`"`+value+`"`), []byte(`"`+strings.TrimSpace(given[name])+`"`))
				}
			}
			return tools.Record(strings.Join(shown, " "), body)
		})
	}
	r, down := ask(l.primary)
	if down != nil && l.alternative == nil {
		return r, incident.Unavailable("%s is down (%v).", l.name, down)
	} else if down != nil {
		var err error
		if r, err = ask(l.alternative); err != nil {
			return r, incident.Unavailable("%s is down (%v), and so is its alternative (%v).", l.name, down, err)
		}
		r.Text = fmt.Sprintf("%s (from its alternative source, after %v)", r.Text, down)
	}
	r.Source, r.Query = l.name, strings.Join(shown, " ")
	return r, nil
}

func (l *lookup) argument(ctx context.Context, scope tools.Scope, name, value string) (_ string, err error) {
	if value = strings.TrimSpace(value); redact.Masked(value) {
		if value, err = scope.Keeper.Reveal(ctx, value); err != nil {
			return "", err
		}
	}
	if len(value) > 256 || strings.Trim(value, ".") == "" || !l.patterns[name].MatchString(value) {
		return "", incident.Invalid("The %s of %s must match %s.", name, l.name, l.patterns[name])
	}
	return value, nil
}
