package prometheus

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"deputy/internal/incident"
	"deputy/tools"
)

// An input is a selector that an expression reads, widened to every status:
// the series of failures may well vanish when a service recovers.
type input struct {
	name     string
	matchers []string
	window   time.Duration // of the range that it is read over, if any
	// optional says that the expression provides for its absence.
	optional bool
}

func (in input) String() string { return selector(in.name, in.matchers...) }

// inputsOf lists what expr reads, looking through recording rules, whose own
// samples stay fresh for minutes after those they are made from have stopped.
func (k *check) inputsOf(expr parser.Expr, inherited []string, depth int) []input {
	var inputs []input
	parser.Inspect(expr, func(node parser.Node, path []parser.Node) error {
		v, ok := node.(*parser.VectorSelector)
		if !ok || v.OriginalOffset != 0 {
			return nil
		}
		in := input{name: v.Name, matchers: slices.Clone(inherited)}
		passOn := slices.Clone(inherited)
		for _, m := range v.LabelMatchers {
			if m.Name == "__name__" && m.Type == labels.MatchEqual {
				in.name = m.Value
			} else if !slices.Contains(statusLabels, m.Name) && !slices.Contains([]string{"le", "quantile", "reason", "phase"}, m.Name) {
				in.matchers = append(in.matchers, m.String())
				if m.Type == labels.MatchEqual {
					passOn = append(passOn, tools.MatchServices(m.Name, m.Value, ""))
				}
			}
		}
		for i, parent := range path {
			switch p := parent.(type) {
			case *parser.MatrixSelector:
				in.window = p.Range
			case *parser.Call:
				in.optional = in.optional || strings.HasPrefix(p.Func.Name, "absent")
			case *parser.BinaryExpr:
				in.optional = in.optional || p.Op == parser.LOR || p.Op == parser.LUNLESS && i+1 < len(path) && path[i+1] == p.RHS ||
					p.Op == parser.LUNLESS && node == p.RHS
			}
		}
		inputs = append(inputs, in)
		recorded := k.rules.recorded[in.name]
		for _, query := range recorded {
			if inner, err := promQL.ParseExpr(query); err == nil && depth < 3 {
				for _, deeper := range k.inputsOf(inner, passOn, depth+1) {
					deeper.optional = deeper.optional || in.optional || len(recorded) > 1
					inputs = append(inputs, deeper)
				}
			}
		}
		return nil
	})
	return inputs
}

// staleness says why the inputs cannot show a recovery, or returns "" if they can.
func (k *check) staleness(ctx context.Context, inputs []input) (string, error) {
	if len(inputs) == 0 {
		return "it reads no present samples", nil
	}
	selectors, parts := make([]string, len(inputs)), make([]string, len(inputs))
	for i, in := range inputs {
		selectors[i] = in.String()
		// NaN is not equal to itself.
		parts[i] = tagged(fmt.Sprintf("max(timestamp(%[1]s) and %[1]s == %[1]s)", in), i)
	}
	rows, err := k.instant(ctx, strings.Join(parts, " or "), k.now)
	if err != nil {
		return "", err
	}
	intervals, err := k.intervals(ctx, selectors, k.now)
	if err != nil {
		return "", err
	}
	newest := make([]time.Time, len(inputs))
	for _, row := range rows {
		if i, ok := partOf(row.Metric, len(inputs)); ok {
			newest[i] = time.UnixMilli(int64(row.Value * 1000))
		}
	}
	for i, in := range inputs {
		switch age := k.now.Sub(newest[i]); {
		case newest[i].IsZero() && in.optional && len(rows) > 0:
			continue
		case newest[i].IsZero():
			return fmt.Sprintf("%s has no samples", in), nil
		case !newest[i].After(k.since):
			return fmt.Sprintf("%s has no sample since the action began", in), nil
		case age > 3*intervals[i]+5*time.Second:
			return fmt.Sprintf("the newest sample of %s is %s old", in, incident.Span(age)), nil
		}
		k.interval = max(k.interval, intervals[i])
	}
	return "", nil
}

var (
	// needsTraffic knows the metrics that look well when nobody calls.
	needsTraffic = regexp.MustCompile(`(?i)err|fail|success|5xx|latency|duration|request|response|call|handled|p\d\d`)
	failures     = regexp.MustCompile(`(?i)err|fail|5xx|timeout|retr|reject|drop`)
)

const requestCounters = `(?i:.*(requests?|responses?|calls|handled)_total|.*(request|server|http|latency).*_count)`

// stillness says so if the service's traffic has stopped, or returns "".
func (k *check) stillness(ctx context.Context, inputs []input) (string, error) {
	seen := map[string]bool{}
	for _, in := range inputs {
		if !needsTraffic.MatchString(in.name) || strings.HasPrefix(in.name, "kube_") || seen[in.String()] || len(k.rules.recorded[in.name]) > 0 {
			continue
		}
		seen[in.String()] = true
		counter, err := k.trafficOf(ctx, in)
		if err != nil {
			return "", err
		} else if counter == "" {
			continue
		}
		window := max(rateWindow(k.interval), min(in.window, k.now.Sub(k.since)))
		// The traffic before is taken over ten minutes, so that a surge which the action ended is not the measure.
		rows, err := k.instant(ctx, tagged(fmt.Sprintf("sum(rate(%s[%s]))", counter, span(window)), 0)+" or "+
			tagged(fmt.Sprintf("sum(rate(%s[10m] offset %s))", counter, span(k.now.Sub(k.since))), 1), k.now)
		if err != nil {
			return "", err
		}
		var rates [2]float64
		for _, row := range rows {
			if i, ok := partOf(row.Metric, len(rates)); ok {
				rates[i] = float64(row.Value)
			}
		}
		if !(rates[0] > rates[1]/20) {
			return fmt.Sprintf("traffic has stopped: %s grows by %.3g a second", counter, rates[0]), nil
		}
	}
	return "", nil
}

// trafficOf returns the counter of requests behind an input: itself, or else its service's busiest, or "".
func (k *check) trafficOf(ctx context.Context, in input) (string, error) {
	if strings.HasSuffix(in.name, "_bucket") {
		return selector(in.name, append([]string{`le="+Inf"`}, in.matchers...)...), nil
	}
	if (strings.HasSuffix(in.name, "_total") || strings.HasSuffix(in.name, "_count")) && !failures.MatchString(in.name) {
		return in.String(), nil
	}
	counters := selector("", append([]string{
		fmt.Sprintf("__name__=~%q", requestCounters),
		fmt.Sprintf("__name__!~%q", ignored+"|.*(?:"+failures.String()+").*"),
	}, in.matchers...)...)
	rows, err := k.instant(ctx, "topk(1, sum by (__name__) (last_over_time("+counters+"[10m])))", k.now)
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return selector(string(rows[0].Metric["__name__"]), in.matchers...), nil
}
