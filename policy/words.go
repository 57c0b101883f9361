package policy

import (
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"

	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// vocabulary holds every value of the variables that have only a few.
var vocabulary = map[string][]string{
	"kind":       {"restart", "rollback", "scale", "revert", "custom", "publish"},
	"severity":   {"critical", "high", "warning", "info"},
	"confidence": {"high", "medium", "low", "none", ""},
}

// comparisons returns the texts that a rule tests each variable against, with ==, != or in.
func comparisons(rule *cel.Ast) map[string][]string {
	texts := map[string][]string{}
	for _, e := range ast.MatchDescendants(ast.NavigateAST(rule.NativeRep()), ast.KindMatcher(ast.CallKind)) {
		if !slices.Contains([]string{operators.Equals, operators.NotEquals, operators.In}, e.AsCall().FunctionName()) {
			continue
		}
		variable, other := e.AsCall().Args()[0], e.AsCall().Args()[1]
		if variable.Kind() != ast.IdentKind {
			variable, other = other, variable
		}
		values := []ast.Expr{other}
		if other.Kind() == ast.ListKind {
			values = other.AsList().Elements()
		}
		for _, value := range values {
			if value.Kind() != ast.LiteralKind {
				continue
			}
			if text, ok := value.AsLiteral().Value().(string); ok {
				texts[variable.AsIdent()] = append(texts[variable.AsIdent()], text)
			}
		}
	}
	return texts
}

// checkWords refuses a test that could never hold, since its rule would guard nothing and nobody would know.
func checkWords(compared map[string][]string) error {
	for variable, known := range vocabulary {
		for _, text := range compared[variable] {
			if !slices.Contains(known, text) {
				return fmt.Errorf("%s is never %q; it is one of %s", variable, text, strings.TrimSuffix(strings.Join(known, ", "), ", "))
			}
		}
	}
	return nil
}

// A Spelling gives an environment and a service the names that plans carry. An empty one, which means all, stays empty.
type Spelling func(env, service string) (string, string)

// CheckSpelling refuses a rule that tests for an alias, or for another letter case, which no plan ever carries.
func (p *Policy) CheckSpelling(spell Spelling) error {
	for i, compared := range p.compared {
		wrong := func(variable, text, right string) error {
			return fmt.Errorf("policy rule %d (%s): when: %s is never %q; write %q", i+1, p.Rules[i].Name, variable, text, right)
		}
		for _, text := range compared["env"] {
			if env, _ := spell(text, ""); env != text && text != incident.DrillEnv {
				return wrong("env", text, env)
			}
		}
		for _, text := range compared["service"] {
			if _, service := spell("", text); service != text {
				return wrong("service", text, service)
			}
		}
	}
	return nil
}

// checkSlip refuses "owners" or "onwer". Any word can be a role, so the grant would succeed and the click would not.
func checkSlip(role string) error {
	for _, meant := range []string{Responder, Owner, Admin} {
		if phrase.Slip(role, meant) {
			return incident.Invalid("%q is not a role. Did you mean %s?", role, meant)
		}
	}
	return nil
}
