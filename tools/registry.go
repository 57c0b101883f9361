package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/internal/telemetry"
)

const (
	// MaxText is the most that one result holds, in bytes.
	MaxText = 8 << 10
	// Timeout bounds one try of one read.
	Timeout = 10 * time.Second
)

// A Result is what a tool read. It becomes evidence once it is masked and stored.
type Result struct {
	incident.Origin
	Service string `json:"service,omitempty"`
	Text    string `json:"text"`
	Cut     bool   `json:"cut,omitempty"`
	// Data is the result as JSON, where it has a structure that runbook checks can test.
	Data json.RawMessage `json:"data,omitempty"`
}

// A Tool only reads.
type Tool struct {
	Name        string
	Description string
	Schema      *jsonschema.Schema
	// Roles, if any, limit the tool to people who hold one of them.
	Roles []string
	// Needs, if set, reports whether the tool takes this email or phone number, which a ticket then keeps for it.
	Needs func(value string) bool
	// Vet, if set, is called at the start. A Forbidden error stops it.
	Vet func(context.Context) error
	// Run gets arguments that Schema has accepted.
	Run func(ctx context.Context, scope Scope, args json.RawMessage) (Result, error)
}

// New makes a tool whose schema is that of In.
func New[In any](name, description string, run func(context.Context, Scope, In) (Result, error)) Tool {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		panic(fmt.Sprintf("tool %s: %v", name, err)) // In is fixed at compile time
	}
	return Tool{Name: name, Description: description, Schema: schema,
		Run: func(ctx context.Context, scope Scope, args json.RawMessage) (Result, error) {
			var in In
			if err := json.Unmarshal(args, &in); err != nil {
				return Result{}, incident.Invalid("The arguments of %s are wrong: %v", name, err)
			}
			return run(ctx, scope, in)
		}}
}

// A Registry holds one environment's tools. Fill it before use; reading is then safe from any goroutine.
type Registry struct {
	tools   []Tool
	schemas map[string]*jsonschema.Resolved
}

// Register adds tools. A name can be taken once.
func (r *Registry) Register(tools ...Tool) error {
	if r.schemas == nil {
		r.schemas = map[string]*jsonschema.Resolved{}
	}
	for _, t := range tools {
		if r.schemas[t.Name] != nil {
			return fmt.Errorf("two tools are named %s", t.Name)
		}
		resolved, err := t.Schema.Resolve(nil)
		if err != nil {
			return fmt.Errorf("tool %s: %w", t.Name, err)
		}
		r.tools, r.schemas[t.Name] = append(r.tools, t), resolved
	}
	return nil
}

// List returns the tools in the order of registration, which keeps a prompt's prefix stable.
func (r *Registry) List() []Tool { return r.tools }

// For returns the registry as seen by someone with these roles.
func (r *Registry) For(roles []string) *Registry {
	return &Registry{schemas: r.schemas, tools: slices.DeleteFunc(slices.Clone(r.tools), func(t Tool) bool {
		return len(t.Roles) > 0 && !slices.ContainsFunc(t.Roles, func(role string) bool { return slices.Contains(roles, strings.ToLower(strings.TrimSpace(role))) })
	})}
}

// Call checks the arguments, runs the tool with retries and bounds its result.
func (r *Registry) Call(ctx context.Context, scope Scope, name string, args json.RawMessage) (Result, error) {
	i := slices.IndexFunc(r.tools, func(t Tool) bool { return t.Name == name })
	if i < 0 {
		return Result{}, incident.NotFound("There is no tool named %q.", name)
	}
	if len(bytes.TrimSpace(args)) == 0 {
		args = json.RawMessage("{}")
	}
	var value any
	if err := json.Unmarshal(args, &value); err != nil {
		return Result{}, incident.Invalid("The arguments of %s are not JSON: %v", name, err)
	}
	if err := r.schemas[name].Validate(value); err != nil {
		return Result{}, incident.Invalid("The arguments of %s are wrong: %v", name, err)
	}
	ctx, span := telemetry.Start(ctx, "tool", name)
	result, err := Retry(ctx, func(ctx context.Context) (Result, error) { return r.tools[i].Run(ctx, scope, args) })
	span.End(err)
	if len(result.Text) > MaxText {
		result.Text, result.Cut = strings.ToValidUTF8(result.Text[:MaxText], ""), true
	}
	return result, err
}

// Retry tries a read up to three times, with backoff. A refusal is final, and so
// are a time-out and an answer without end: an incident cannot wait for those three times.
func Retry[T any](ctx context.Context, read func(context.Context) (T, error)) (T, error) {
	for try, wait := 1, 50*time.Millisecond; ; try, wait = try+1, wait*3 {
		tryCtx, cancel := context.WithTimeout(ctx, Timeout)
		value, err := read(tryCtx)
		cancel()
		if err == nil || try == 3 || incident.CodeOf(err) != 0 || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, remote.ErrTooLarge) {
			return value, err
		}
		select {
		case <-ctx.Done():
			return value, err
		case <-time.After(wait):
		}
	}
}

// Service returns the scope's spelling of a service, or refuses one outside it.
func (s Scope) Service(name string) (string, error) {
	name = strings.TrimSpace(name)
	if name == "" {
		return "", incident.Invalid("Name a service.")
	}
	if len(s.Services) == 0 {
		return name, nil
	}
	if i := slices.IndexFunc(s.Services, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 {
		return s.Services[i], nil
	}
	return "", incident.Forbidden("%q is outside this incident. Its services are %s.", name,
		strings.Join(s.Services[:min(len(s.Services), 12)], ", "))
}
