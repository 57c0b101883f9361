package runbook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"cel.dev/cel-go/cel"

	"deputy/internal/incident"
	"deputy/tools"
)

// Facts are what checks know of an incident.
type Facts struct {
	Kind, Env, Text, Suspect string
	Alerts, Services         []string
	Labels                   map[string]string
	Now                      time.Time
	// Selected says that an alert's name or link selects this runbook.
	Selected bool
}

// A Call is a read with its arguments worked out.
type Call struct {
	Tool string
	Args map[string]string
}

// Arguments returns them as JSON, with sorted keys.
func (c Call) Arguments() json.RawMessage {
	if len(c.Args) == 0 {
		return json.RawMessage("{}")
	}
	encoded, _ := json.Marshal(c.Args) // strings always encode
	return encoded
}

// An Outcome is what one runbook's checks came to.
type Outcome struct {
	Calls []Call
	// Doubts say why the checks may have missed something.
	Doubts []string
	// Found has its cause, service and arguments filled in. It is nil if no finding held.
	Found *Finding
	// Criterion is set if the finding says how to verify its action.
	Criterion *incident.Criterion
}

// Run reads, and returns the first finding that holds. The caller reports reads that fail.
func (p *Program) Run(f Facts, read func(Call) (tools.Result, error)) (o Outcome) {
	values := map[string]string{}
	vars := map[string]any{"kind": f.Kind, "env": f.Env, "text": f.Text, "suspect": f.Suspect, "now": f.Now,
		"alerts": f.Alerts, "services": f.Services, "labels": f.Labels, "values": values}
	for _, name := range slices.Sorted(maps.Keys(p.patterns)) {
		found := p.matches(name, f.Text)
		if len(found) == 0 {
			return Outcome{}
		} else if values[name] = found[0]; len(found) > 1 {
			o.Doubts = append(o.Doubts, fmt.Sprintf("the text names %d values for %s, and only %s was checked", len(found), name, found[0]))
		}
	}
	applies := f.Selected
	if p.when != nil {
		applies, _ = holds(p.when, vars) // a label that this alert lacks only means "no"
	}
	if !applies {
		return Outcome{}
	}
	// What depends on a record that is absent or unreadable is left out without remark.
	calls, lacking := map[string]Call{}, false
	for _, r := range p.Reads {
		args, err := p.arguments(r.With, vars)
		if err != nil {
			if !lacking {
				o.Doubts = append(o.Doubts, fmt.Sprintf("the arguments of %s could not be worked out: %v", r.Tool, err))
			}
			continue
		}
		calls[r.As] = Call{r.Tool, args}
		o.Calls = append(o.Calls, calls[r.As])
		if result, err := read(calls[r.As]); err == nil {
			vars[r.As] = record(result)
		}
		lacking = lacking || vars[r.As] == nil
	}
	for i, finding := range p.Findings {
		held, err := holds(p.expressions[finding.If], vars)
		if held {
			if err = p.conclude(&o, finding, vars, calls); err == nil {
				break
			}
		}
		if err != nil && (held || !lacking) {
			o.Doubts = append(o.Doubts, fmt.Sprintf("finding %d could not be judged: %v", i+1, err))
		}
	}
	return o
}

// matches returns the different values that a pattern finds, in their order.
func (p *Program) matches(name, text string) (found []string) {
	for _, m := range p.patterns[name].FindAllStringSubmatch(text, 50) {
		value := cmp.Or(cmp.Or(m[1:]...), m[0])
		if value != "" && !slices.ContainsFunc(found, func(v string) bool { return strings.EqualFold(v, value) }) {
			found = append(found, value)
		}
	}
	return found
}

func (p *Program) conclude(o *Outcome, f Finding, vars map[string]any, calls map[string]Call) (err error) {
	if f.With, err = p.arguments(f.With, vars); err != nil {
		return err
	}
	fill := func(braced string) string {
		value, failed := p.value(braced[1:len(braced)-1], vars)
		err = cmp.Or(err, failed)
		return incident.Shorten(value, 120)
	}
	f.Service, f.Cause = braces.ReplaceAllStringFunc(f.Service, fill), braces.ReplaceAllStringFunc(f.Cause, fill)
	if err != nil {
		return err
	}
	if o.Found = &f; f.Verify != nil && calls[f.Verify.Read].Tool != "" {
		call := calls[f.Verify.Read]
		o.Criterion = &incident.Criterion{Kind: incident.ByRecord, Service: f.Service, Query: call.Tool, Args: call.Args, Condition: f.Verify.Until}
	}
	return nil
}

func (p *Program) arguments(with map[string]string, vars map[string]any) (args map[string]string, err error) {
	args = map[string]string{}
	for name, expression := range with {
		if args[name], err = p.value(expression, vars); err != nil {
			return nil, err
		}
	}
	return args, nil
}

func (p *Program) value(expression string, vars map[string]any) (string, error) {
	out, _, err := p.expressions[expression].Eval(vars)
	if err != nil {
		return "", err
	}
	switch v := out.Value().(type) {
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case string, bool, int64, uint64:
		return fmt.Sprint(v), nil
	}
	return "", fmt.Errorf("%s is not a string, a number or a truth value", expression)
}

func holds(condition cel.Program, vars map[string]any) (bool, error) {
	out, _, err := condition.Eval(vars)
	if err != nil {
		return false, err
	}
	held, ok := out.Value().(bool)
	if !ok {
		return false, errors.New("the condition is neither true nor false")
	}
	return held, nil
}

// Shows judges a criterion's condition on a record that was read again.
func Shows(condition string, result tools.Result) (bool, error) {
	program, err := compileUntil(condition)
	if err != nil {
		return false, err
	}
	return holds(program, map[string]any{"record": record(result)})
}

// record is a result's JSON, or its text if it has no structure.
func record(r tools.Result) any {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(r.Data))
	if decoder.UseNumber(); decoder.Decode(&value) != nil {
		return r.Text
	}
	return exact(value)
}

// exact keeps whole numbers whole: a long id would be rounded as a float.
func exact(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key := range v {
			v[key] = exact(v[key])
		}
	case []any:
		for i := range v {
			v[i] = exact(v[i])
		}
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		} else if f, err := v.Float64(); err == nil && strings.ContainsAny(v.String(), ".eE") {
			return f
		}
		return v.String()
	}
	return value
}
