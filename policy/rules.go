package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/cel"

	"deputy/internal/incident"
)

// Config is the policy section of the configuration.
type Config struct {
	// ReadOnly stops every write. Deputy still diagnoses, and says what it would propose.
	ReadOnly bool `yaml:"read_only"`
	// SelfApproval lets people approve what they asked for. It is meant for a team of one.
	SelfApproval bool `yaml:"self_approval"`
	// HighRiskQuorum is how many owners approve a high-risk plan. The default is 2.
	HighRiskQuorum int `yaml:"high_risk_quorum"`
	// Expiry is how long a proposal waits for its approvals. The default is 30m.
	Expiry time.Duration `yaml:"expiry"`
	// ApprovalAge is how long after the last approval a step may still start. The default is 10m.
	ApprovalAge time.Duration `yaml:"approval_age"`
	// Cooldown is how long a service rests after a change. The default is 5m.
	Cooldown time.Duration `yaml:"cooldown"`
	Rules    []Rule        `yaml:"rules"`
}

// A Rule applies to a plan when its CEL condition holds for any step. Rules only add requirements.
type Rule struct {
	Name   string   `yaml:"name"`
	When   string   `yaml:"when"`
	Deny   bool     `yaml:"deny"`
	Roles  []string `yaml:"roles"`
	Quorum int      `yaml:"quorum"`
}

// A Policy is a checked configuration.
type Policy struct {
	Config
	programs []cel.Program
	compared []map[string][]string
}

// New fills in defaults and compiles the rules.
func New(c Config) (*Policy, error) {
	if c.HighRiskQuorum < 0 || c.Expiry < 0 || c.ApprovalAge < 0 || c.Cooldown < 0 {
		return nil, errors.New("policy: quorums and durations cannot be negative")
	}
	c.HighRiskQuorum = cmp.Or(c.HighRiskQuorum, 2)
	c.Expiry = cmp.Or(c.Expiry, 30*time.Minute)
	c.ApprovalAge = cmp.Or(c.ApprovalAge, 10*time.Minute)
	c.Cooldown = cmp.Or(c.Cooldown, 5*time.Minute)
	p := &Policy{Config: c}
	if len(c.Rules) == 0 {
		return p, nil
	}
	env, err := cel.NewEnv(
		cel.Variable("env", cel.StringType), cel.Variable("service", cel.StringType), cel.Variable("action", cel.StringType),
		cel.Variable("kind", cel.StringType), cel.Variable("args", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("severity", cel.StringType), cel.Variable("confidence", cel.StringType),
		cel.Variable("risk", cel.IntType), cel.Variable("now", cel.TimestampType))
	if err != nil {
		return nil, err
	}
	for i, rule := range c.Rules {
		var program cel.Program
		ast, err := rule.compile(env)
		if err == nil {
			program, err = env.Program(ast, cel.CostLimit(100_000))
		}
		if err != nil {
			return nil, fmt.Errorf("policy rule %d (%s): %w", i+1, rule.Name, err)
		}
		p.programs, p.compared = append(p.programs, program), append(p.compared, comparisons(ast))
	}
	return p, nil
}

func (r Rule) compile(env *cel.Env) (*cel.Ast, error) {
	if r.Name == "" || r.When == "" || !r.Deny && len(r.Roles) == 0 && r.Quorum < 1 {
		return nil, errors.New("a rule needs a name, a when, and one of deny, roles and quorum")
	}
	for _, role := range r.Roles {
		if _, err := (Grant{Role: role}).normal(); err != nil {
			return nil, err
		}
	}
	ast, issues := env.Compile(r.When)
	if issues.Err() != nil {
		return nil, fmt.Errorf("when: %s", issues.Errors()[0].Message)
	}
	if ast.OutputType() != cel.BoolType {
		return nil, fmt.Errorf("when gives a %s, not true or false", ast.OutputType())
	}
	return ast, checkWords(comparisons(ast))
}

// Requirements are the approvals that a plan needs.
type Requirements struct {
	// Quorum is how many owners of each service must approve.
	Quorum int `json:"quorum"`
	// Roles must each be held by some approver.
	Roles []string `json:"roles,omitempty"`
	Risk  Risk     `json:"risk"`
}

func (r Requirements) String() string {
	text := "an owner"
	if r.Quorum > 1 {
		text = fmt.Sprintf("%d owners", r.Quorum)
	}
	return strings.Join(append([]string{text}, r.Roles...), " and ")
}

// Evaluate returns what a plan needs, or refuses it. The undo is judged too,
// since approving the plan approves it. A rule that errors denies.
func (p *Policy) Evaluate(f Facts, now time.Time) (Requirements, error) {
	needs := Requirements{Quorum: 1, Risk: assess(f)}
	if needs.Risk.Level() == "high" {
		needs.Quorum = p.HighRiskQuorum
	}
	for i, rule := range p.Rules {
		for _, step := range slices.Concat(f.Plan.Steps, f.Plan.Undo) {
			applies, _, err := p.programs[i].Eval(map[string]any{
				"env": f.Env, "service": step.Service, "action": step.Name, "kind": string(step.Kind), "args": step.Args,
				"severity": string(f.Severity), "confidence": string(f.Confidence), "risk": needs.Risk.Score, "now": now,
			})
			switch {
			case err != nil:
				return needs, incident.Forbidden("Policy rule %q could not judge %s (%v), so it is denied.", rule.Name, step, err)
			case applies.Value() == false:
			case rule.Deny:
				return needs, incident.Forbidden("Policy forbids %s: %s.", step, strings.TrimSuffix(rule.Name, "."))
			default:
				needs.Quorum = max(needs.Quorum, rule.Quorum)
				for _, role := range rule.Roles {
					needs.Roles = append(needs.Roles, strings.ToLower(strings.TrimSpace(role)))
				}
			}
		}
	}
	slices.Sort(needs.Roles)
	needs.Roles = slices.Compact(needs.Roles)
	return needs, nil
}
