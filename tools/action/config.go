package action

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"deputy/internal/incident"
)

// A Config allows one action on one service.
type Config struct {
	// Kind is restart, rollback, scale, revert or custom. It defaults to the action's name, else custom.
	Kind  incident.ActionKind `yaml:"kind"`
	About string              `yaml:"about"`
	// Params are the arguments that the action takes. Deputy proposes it by itself only if each has a default.
	Params map[string]Param `yaml:"params"`
	// Keys limit a revert to the flags and settings that match one of these glob patterns.
	Keys []string `yaml:"keys"`

	HTTP *Call `yaml:"http"`
	// DryRun is called before the proposal is shown, and must change nothing.
	DryRun *Call `yaml:"dry_run"`
	// Undo is called if verification fails.
	Undo *Call `yaml:"undo"`
	// Applied is read after a crash or time-out. It answers 2xx if {operation} took effect.
	Applied *Call `yaml:"applied"`

	// Each of these takes the place of HTTP, and needs the source of the same name.
	Kubernetes *Workload  `yaml:"kubernetes"`
	Docker     *Container `yaml:"docker"`
	GitHub     *Workflow  `yaml:"github"`

	// Steps make this a plan of other actions, each written as "service action name=value".
	Steps []string `yaml:"steps"`
}

// Offer describes the action under its name, or says what is wrong with it.
func (c Config) Offer(service, name string) (Offer, error) {
	kinds := []incident.ActionKind{incident.Restart, incident.Rollback, incident.Scale, incident.Revert, incident.Custom}
	kind := incident.ActionKind(strings.ToLower(cmp.Or(string(c.Kind), name)))
	if !slices.Contains(kinds, kind) {
		if c.Kind != "" {
			return Offer{}, fmt.Errorf("kind %q is not restart, rollback, scale, revert or custom", c.Kind)
		}
		kind = incident.Custom
	}
	if len(strings.Fields(name)) != 1 || strings.Contains(name, "=") {
		return Offer{}, errors.New("an action's name is one word")
	}
	for param, p := range c.Params {
		if err := p.validate(param); err != nil {
			return Offer{}, fmt.Errorf("params.%s: %w", param, err)
		}
	}
	return Offer{Service: service, Name: name, Kind: kind, About: c.About, Params: c.Params, Keys: c.Keys}, nil
}

// A Param is one typed argument.
type Param struct {
	// Type is string (the default), integer, number or boolean.
	Type    string   `yaml:"type"`
	Default string   `yaml:"default"`
	Min     *float64 `yaml:"min"`
	Max     *float64 `yaml:"max"`
	Choices []string `yaml:"choices"`
	// Pattern must match the whole of a string. The default allows up to 200 letters, digits and ._:@/-
	Pattern string `yaml:"pattern"`
	// Optional marks an argument that the driver works out when it is left out.
	Optional bool `yaml:"-"`
}

var paramName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

func (p Param) validate(name string) error {
	if !paramName.MatchString(name) {
		return errors.New("a parameter's name is lower-case letters, digits and _")
	}
	if !slices.Contains([]string{"", "string", "integer", "number", "boolean"}, p.Type) {
		return fmt.Errorf("type %q is not string, integer, number or boolean", p.Type)
	}
	if _, err := regexp.Compile(p.Pattern); err != nil {
		return err
	}
	if p.Default == "" {
		return nil
	}
	_, err := p.check("default", p.Default)
	return err
}

// check returns a value in its one spelling.
func (p Param) check(name, value string) (string, error) {
	if len(p.Choices) > 0 {
		if i := slices.IndexFunc(p.Choices, func(c string) bool { return strings.EqualFold(c, value) }); i >= 0 {
			return p.Choices[i], nil
		}
		return "", incident.Invalid("%s must be one of %s, not %q.", name, strings.Join(p.Choices, ", "), value)
	}
	switch p.Type {
	case "boolean":
		b, err := strconv.ParseBool(strings.ToLower(value))
		if err != nil {
			return "", incident.Invalid("%s must be true or false, not %q.", name, value)
		}
		return strconv.FormatBool(b), nil
	case "integer", "number":
		return p.checkNumber(name, value)
	}
	pattern := cmp.Or(p.Pattern, `[\pL\pN][\pL\pN._:@/-]{0,199}`)
	if ok, _ := regexp.MatchString(`^(?:`+pattern+`)$`, value); !ok {
		return "", incident.Invalid("%s must match %s, and %q does not.", name, pattern, value)
	}
	return value, nil
}

func (p Param) checkNumber(name, value string) (string, error) {
	n, err := strconv.ParseFloat(value, 64)
	switch {
	case err != nil || math.IsNaN(n) || math.Abs(n) >= 1<<53:
		return "", incident.Invalid("%s must be a number of at most 15 digits, not %q.", name, value)
	case p.Type == "integer" && n != math.Trunc(n):
		return "", incident.Invalid("%s must be a whole number, not %q.", name, value)
	case p.Min != nil && n < *p.Min:
		return "", incident.Invalid("%s must be at least %v, not %s.", name, *p.Min, value)
	case p.Max != nil && n > *p.Max:
		return "", incident.Invalid("%s must be at most %v, not %s.", name, *p.Max, value)
	}
	return strconv.FormatFloat(n, 'f', -1, 64), nil
}

// arguments checks what was given against the offer's parameters, and fills in defaults.
func (o Offer) arguments(given map[string]string) (map[string]string, error) {
	names := slices.Sorted(maps.Keys(o.Params))
	for name := range given {
		if !slices.Contains(names, name) {
			return nil, incident.Invalid("%s has no argument %q. It takes %s.", o.Name, name, cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	args := map[string]string{}
	for _, name := range names {
		p := o.Params[name]
		value := cmp.Or(given[name], p.Default)
		if value == "" && p.Optional {
			continue
		} else if value == "" {
			return nil, incident.Invalid("%s needs %s=VALUE.", o.Name, name)
		}
		var err error
		if args[name], err = p.check(name, value); err != nil {
			return nil, err
		}
	}
	return args, nil
}
