package prometheus

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"deputy/internal/incident"
	"deputy/tools"
)

var promQL = parser.NewParser(parser.Options{EnableExperimentalFunctions: true})

// CheckCondition reports whether text is a PromQL condition that Verify can judge.
func CheckCondition(text string) error {
	_, err := parseCondition(text)
	return err
}

func parseCondition(text string) (parser.Expr, error) {
	expr, err := promQL.ParseExpr(text)
	if err != nil {
		return nil, fmt.Errorf("it is not valid PromQL: %w", err)
	}
	if expr.Type() != parser.ValueTypeVector || len(parser.ExtractSelectors(expr)) == 0 {
		return nil, errors.New(`it must compare a metric with something, like errors:ratio{service="x"} < 0.01`)
	}
	return expr, nil
}

// Verifies reports whether Verify can judge this kind of criterion.
func (*Source) Verifies(kind incident.CriterionKind) bool {
	return kind == incident.ByPromQL || kind == incident.ByAlert
}

// A check is one reading of a criterion.
type check struct {
	*Source
	since, now time.Time
	rules      rules
	// interval is how often the slowest input is scraped.
	interval time.Duration
}

// Verify reads the criterion. Healthy needs samples taken after since, from a
// service that still has traffic; whatever falls short of that is Unknown.
func (s *Source) Verify(ctx context.Context, c incident.Criterion, since, now time.Time) (tools.Health, error) {
	k := &check{Source: s, since: since, now: now}
	var err error
	// A condition can be judged on a server that has no rules to list.
	if k.rules, err = s.rules(ctx); c.Kind == incident.ByPromQL {
		return k.condition(ctx, c)
	} else if err != nil {
		return tools.Health{}, err
	}
	if c.Kind != incident.ByAlert {
		return unknown("Prometheus cannot judge a criterion of kind %s", c.Kind), nil
	}
	return k.alert(ctx, c)
}

func unknown(format string, a ...any) tools.Health {
	return tools.Health{State: tools.Unknown, Detail: fmt.Sprintf(format, a...)}
}

func (k *check) condition(ctx context.Context, c incident.Criterion) (tools.Health, error) {
	expr, err := parseCondition(c.Query)
	if err != nil {
		return unknown("cannot read %s: %v", c.Query, err), nil
	}
	inputs := k.inputsOf(expr, nil, 0)
	if doubt, err := k.staleness(ctx, inputs); doubt != "" || err != nil {
		return unknown("%s", doubt), err
	}
	health, err := k.holds(ctx, expr)
	if health.State != tools.Healthy || err != nil {
		return health, err
	}
	if doubt, err := k.stillness(ctx, inputs); doubt != "" || err != nil {
		return unknown("%s", doubt), err
	}
	return health, nil
}

// holds judges a condition. A comparison must hold for every series: PromQL
// alone would call a service healthy for one good instance among bad ones.
func (k *check) holds(ctx context.Context, expr parser.Expr) (tools.Health, error) {
	b, _ := unwrap(expr).(*parser.BinaryExpr)
	if b != nil && (b.Op == parser.LAND || b.Op == parser.LOR) {
		left, err := k.holds(ctx, b.LHS)
		if err != nil || b.Op == parser.LAND && left.State != tools.Healthy || b.Op == parser.LOR && left.State == tools.Healthy {
			return left, err
		}
		right, err := k.holds(ctx, b.RHS)
		if b.Op == parser.LOR && right.State == tools.Unknown {
			return left, err
		}
		return right, err
	}
	passed, err := k.numbers(ctx, expr)
	if err != nil {
		return tools.Health{}, err
	}
	if b == nil || !b.Op.IsComparisonOperator() {
		if len(passed) > 0 {
			return tools.Health{State: tools.Healthy, Detail: fmt.Sprintf("%s gives %.4g", expr, passed[0].Value)}, nil
		} else if b != nil && b.Op == parser.LUNLESS {
			return tools.Health{State: tools.Sick, Detail: fmt.Sprintf("%s does not hold", expr)}, nil
		}
		return unknown("%s gives no number", expr), nil
	}
	read, err := k.numbers(ctx, measured(b))
	if err != nil || len(read) == 0 {
		return unknown("%s gives no number", measured(b)), err
	}
	// As a bool, a comparison also answers for the series that fail it.
	asBool := *b
	asBool.ReturnBool = true
	verdicts, err := k.instant(ctx, asBool.String(), k.now)
	if err != nil || len(verdicts) == 0 {
		return unknown("%s has nothing to compare", expr), err
	}
	if b.ReturnBool {
		passed = slices.DeleteFunc(passed, func(s *model.Sample) bool { return s.Value == 0 })
	}
	values := make([]float64, len(read))
	for i, s := range read {
		values[i] = float64(s.Value)
	}
	detail := fmt.Sprintf("it reads %.4g", values[0])
	if low, high := slices.Min(values), slices.Max(values); low < high {
		detail = fmt.Sprintf("it reads from %.4g to %.4g", low, high)
	}
	if len(passed) < min(len(read), len(verdicts)) {
		return tools.Health{State: tools.Sick, Detail: fmt.Sprintf("%s does not hold: %s", expr, detail)}, nil
	}
	return tools.Health{State: tools.Healthy, Detail: fmt.Sprintf("%s holds: %s", expr, detail)}, nil
}

// numbers evaluates an expression and leaves out NaN, which is what a ratio of no traffic gives.
func (k *check) numbers(ctx context.Context, expr parser.Expr) (model.Vector, error) {
	samples, err := k.instant(ctx, expr.String(), k.now)
	return slices.DeleteFunc(samples, func(s *model.Sample) bool { return math.IsNaN(float64(s.Value)) }), err
}

func unwrap(expr parser.Expr) parser.Expr {
	for {
		paren, ok := expr.(*parser.ParenExpr)
		if !ok {
			return expr
		}
		expr = paren.Expr
	}
}

// measured returns the side of a comparison that is not the threshold.
func measured(b *parser.BinaryExpr) parser.Expr {
	if b.LHS.Type() == parser.ValueTypeVector {
		return b.LHS
	}
	return b.RHS
}
