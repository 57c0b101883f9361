package runbook

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"

	"deputy/internal/incident"
)

// Checks teach Deputy a diagnosis: when it applies, what to read, and what the records mean.
type Checks struct {
	// When is a CEL condition on the incident. Without it, the checks run when an alert selects the runbook.
	When string `yaml:"when" json:"when,omitempty"`
	// Values are regular expressions, each of which must match the incident's text. Its first group, if any, is the value.
	Values   map[string]string `yaml:"values" json:"values,omitempty"`
	Reads    []Read            `yaml:"reads" json:"reads,omitempty"`
	Findings []Finding         `yaml:"findings" json:"findings"`
}

// A Read calls a read tool. Its result is a variable of later reads and of the findings.
type Read struct {
	As   string `yaml:"as" json:"as"`
	Tool string `yaml:"tool" json:"tool"`
	// With gives each argument as a CEL expression.
	With map[string]string `yaml:"with" json:"with,omitempty"`
}

// A Finding names a cause. The first whose condition holds is the runbook's verdict.
// With neither Action nor Settled, it asks for a person.
type Finding struct {
	If      string `yaml:"if" json:"if"`
	Service string `yaml:"service" json:"service"`
	// Cause may hold CEL expressions in braces.
	Cause   string            `yaml:"cause" json:"cause"`
	Action  string            `yaml:"action" json:"action,omitempty"`
	With    map[string]string `yaml:"with" json:"with,omitempty"`
	Verify  *Verify           `yaml:"verify" json:"verify,omitempty"`
	Settled bool              `yaml:"settled" json:"settled,omitempty"`
}

// Verify repeats a read after the action, until its result, called record, meets a condition.
type Verify struct {
	Read  string `yaml:"read" json:"read"`
	Until string `yaml:"until" json:"until"`
}

// A Program is compiled checks. Any goroutine may run it.
type Program struct {
	Checks
	patterns    map[string]*regexp.Regexp
	when        cel.Program
	expressions map[string]cel.Program
}

// factsEnv has no free text in it, so that none can become an argument.
var factsEnv = sync.OnceValues(func() (*cel.Env, error) {
	texts := cel.MapType(cel.StringType, cel.StringType)
	return cel.NewEnv(cel.CrossTypeNumericComparisons(true), cel.Variable("now", cel.TimestampType),
		cel.Variable("kind", cel.StringType), cel.Variable("env", cel.StringType), cel.Variable("suspect", cel.StringType),
		cel.Variable("alerts", cel.ListType(cel.StringType)), cel.Variable("services", cel.ListType(cel.StringType)),
		cel.Variable("labels", texts), cel.Variable("values", texts))
})

func compile(env *cel.Env, expression string, condition bool) (cel.Program, error) {
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%q: %s", incident.Shorten(expression, 80), issues.Errors()[0].Message)
	}
	if t := ast.OutputType(); condition && t != cel.BoolType && t != cel.DynType {
		return nil, fmt.Errorf("%q gives a %s, not true or false", incident.Shorten(expression, 80), t)
	}
	return env.Program(ast, cel.CostLimit(1_000_000), cel.EvalOptions(cel.OptOptimize))
}

func compileWith(variable string, t *cel.Type, condition string) (cel.Program, error) {
	env, err := factsEnv()
	if err == nil {
		env, err = env.Extend(cel.Variable(variable, t))
	}
	if err != nil {
		return nil, err
	}
	return compile(env, condition, true)
}

const maxReads = 8

var (
	variableName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	braces       = regexp.MustCompile(`\{([^{}]+)\}`)
)

// Compile checks everything that can be known before an incident, and names the place of a mistake.
func (c Checks) Compile() (*Program, error) {
	p := &Program{Checks: c, patterns: map[string]*regexp.Regexp{}, expressions: map[string]cel.Program{}}
	if err := p.compile(); err != nil {
		return nil, incident.Invalid("Its checks are wrong: %v.", err)
	}
	return p, nil
}

func (p *Program) compile() error {
	env, err := factsEnv()
	if err != nil {
		return err
	}
	if len(p.Findings) == 0 || len(p.Reads) > maxReads {
		return fmt.Errorf("they need at least one finding, and at most %d reads", maxReads)
	}
	if p.When != "" {
		if p.when, err = compileWith("text", cel.StringType, p.When); err != nil {
			return fmt.Errorf("when: %w", err)
		}
	}
	for name, pattern := range p.Values {
		if p.patterns[name], err = regexp.Compile(pattern); err != nil {
			return fmt.Errorf("values.%s: %w", name, err)
		}
	}
	taken := strings.Fields("now kind env suspect alerts services labels values text")
	for i, r := range p.Reads {
		if !variableName.MatchString(r.As) || slices.Contains(taken, r.As) || r.Tool == "" {
			return fmt.Errorf("read %d needs a tool, and under as a lower-case name that is not yet taken", i+1)
		}
		if err := p.add(env, false, slices.Collect(maps.Values(r.With))...); err != nil {
			return fmt.Errorf("read %d: %w", i+1, err)
		}
		taken = append(taken, r.As)
		if env, err = env.Extend(cel.Variable(r.As, cel.DynType)); err != nil {
			return err
		}
	}
	for i, f := range p.Findings {
		if err := p.addFinding(env, f); err != nil {
			return fmt.Errorf("finding %d: %w", i+1, err)
		}
	}
	return nil
}

func (p *Program) add(env *cel.Env, condition bool, expressions ...string) (err error) {
	for _, e := range expressions {
		if p.expressions[e], err = compile(env, e, condition); err != nil {
			return err
		}
	}
	return nil
}

func (p *Program) addFinding(env *cel.Env, f Finding) error {
	switch {
	case f.If == "" || f.Service == "" || f.Cause == "":
		return fmt.Errorf("it needs if, service and cause")
	case f.Settled && f.Action != "" || f.Action == "" && (f.Verify != nil || f.With != nil):
		return fmt.Errorf("with and verify go with an action, and settled does not")
	}
	if f.Verify != nil {
		if !slices.ContainsFunc(p.Reads, func(r Read) bool { return r.As == f.Verify.Read }) {
			return fmt.Errorf("verify.read: there is no read called %q", f.Verify.Read)
		}
		if _, err := compileUntil(f.Verify.Until); err != nil {
			return fmt.Errorf("verify.until: %w", err)
		}
	}
	expressions := slices.Collect(maps.Values(f.With))
	for _, m := range braces.FindAllStringSubmatch(f.Cause+" "+f.Service, -1) {
		expressions = append(expressions, m[1])
	}
	if err := p.add(env, false, expressions...); err != nil {
		return err
	}
	return p.add(env, true, f.If)
}

// compileUntil knows only the record, because the condition is stored with the proposal and judged alone.
func compileUntil(condition string) (cel.Program, error) {
	env, err := cel.NewEnv(cel.CrossTypeNumericComparisons(true), cel.Variable("record", cel.DynType))
	if err != nil {
		return nil, err
	}
	return compile(env, condition, true)
}
