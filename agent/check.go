package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"deputy/agent/runbook"
	"deputy/internal/incident"
	"deputy/tools"
	"deputy/tools/action"
)

// checkPatience bounds all the reads of one look's checks.
const checkPatience = 25 * time.Second

// A checking is one look's run of the runbooks' checks. Runbooks that read the same record share one call.
type checking struct {
	mu    sync.Mutex
	reads map[string]func() (tools.Result, error)
	call  func(runbook.Call) (tools.Result, error)
}

func callKey(c runbook.Call) string { return c.Tool + " " + string(c.Arguments()) }

func (k *checking) read(c runbook.Call) (tools.Result, error) {
	k.mu.Lock()
	if k.reads[callKey(c)] == nil {
		k.reads[callKey(c)] = sync.OnceValues(func() (tools.Result, error) { return k.call(c) })
	}
	read := k.reads[callKey(c)]
	k.mu.Unlock()
	return read()
}

func (k *checking) evidence(c runbook.Call) incident.Evidence {
	r, err := k.read(c)
	if err != nil {
		return incident.Evidence{Tool: c.Tool, Text: err.Error(), Failed: true, Origin: incident.Origin{Query: string(c.Arguments())}}
	}
	return incident.Evidence{Tool: c.Tool, Service: r.Service, Text: r.Text, Cut: r.Cut, Origin: r.Origin}
}

// program compiles a runbook's checks once for each version of it.
func (a *Agent) program(book runbook.Checked) (*runbook.Program, error) {
	if p, ok := a.programs.Load(book.Digest); ok {
		return p.(*runbook.Program), nil
	}
	p, err := book.Checks.Compile()
	if err == nil {
		a.programs.Store(book.Digest, p)
	}
	return p, err
}

// check runs the checks that apply. They act for nobody, so a tool that is limited by role is closed to them.
func (a *Agent) check(ctx context.Context, env *Environment, facts *Facts) error {
	books, err := runbook.WithChecks(ctx, a.DB.DB)
	if err != nil || len(books) == 0 || !env.known || env == a.drill {
		return err
	}
	c := &facts.Case
	limited, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	k := &checking{reads: map[string]func() (tools.Result, error){}, call: func(call runbook.Call) (tools.Result, error) {
		return env.registry.For(nil).Call(limited, c.Scope, call.Tool, call.Arguments())
	}}
	known := runbook.Facts{Kind: string(c.Incident.Kind), Env: env.Name, Text: describeCase(c.Incident, c.Alerts), Now: c.Scope.To,
		Suspect: cmp.Or(topSuspects(c.Ranking, 1)...), Services: c.Incident.Services, Labels: c.Scope.Labels}
	for _, al := range c.Alerts {
		known.Alerts = append(known.Alerts, al.Name)
	}
	keys, outcomes := selectingKeys(c.Alerts), make([]runbook.Outcome, len(books))
	var wg sync.WaitGroup
	for i, book := range books {
		wg.Go(func() {
			known := known
			known.Selected = slices.ContainsFunc(book.Keys, func(key string) bool { return slices.Contains(keys, key) })
			if p, err := a.program(book); err != nil {
				outcomes[i].Doubts = []string{err.Error()}
			} else {
				outcomes[i] = p.Run(known, k.read)
			}
		})
	}
	wg.Wait()
	gaps := len(c.Gaps)
	for i, o := range outcomes {
		if err := a.takeOutcome(ctx, env, facts, books[i].Name, o, k); err != nil {
			return err
		}
	}
	c.Verdicts = weighVerdicts(c.Verdicts, len(c.Gaps) > gaps)
	return nil
}

// weighVerdicts puts a call for a person before a fix. "Nothing to mend" stands
// only if no runbook says otherwise and every record could be read.
func weighVerdicts(all []incident.Verdict, doubtful bool) []incident.Verdict {
	if doubtful || slices.ContainsFunc(all, func(v incident.Verdict) bool { return !v.Settled }) {
		all = slices.DeleteFunc(all, func(v incident.Verdict) bool { return v.Settled })
	}
	slices.SortStableFunc(all, func(x, y incident.Verdict) int { return min(len(x.Option), 1) - min(len(y.Option), 1) })
	return all
}

func (a *Agent) takeOutcome(ctx context.Context, env *Environment, facts *Facts, name string, o runbook.Outcome, k *checking) error {
	c := &facts.Case
	var read []incident.Evidence
	for _, call := range o.Calls {
		read = append(read, k.evidence(call))
	}
	read, err := ledger{a, c.Incident.ID}.Record(ctx, read...)
	if err != nil {
		return err
	}
	v := incident.Verdict{Runbook: name}
	for _, e := range read {
		if !slices.ContainsFunc(c.Context, func(old incident.Evidence) bool { return old.ID == e.ID }) {
			c.Context = append(c.Context, e)
		}
		if e.Failed || e.Cut {
			c.Gaps = append(c.Gaps, incident.Gap{Source: e.Tool, Cut: e.Cut, Reason: map[bool]string{true: "the record was cut", false: clean(e.Text, 300)}[e.Cut]})
		}
		if !e.Failed {
			v.Evidence = append(v.Evidence, e.ID)
		}
	}
	for _, doubt := range o.Doubts {
		c.Gaps = append(c.Gaps, incident.Gap{Source: "the checks", Reason: clean(doubt, 300)})
	}
	if o.Found == nil {
		return nil
	}
	v.Service, v.Cause, v.Settled = env.Service(clean(o.Found.Service, 253)), clean(o.Found.Cause, 600), o.Found.Settled
	if o.Found.Action != "" {
		v.Option = offer(ctx, env, facts, action.Choice{Service: v.Service, Name: o.Found.Action, Args: o.Found.With}, o.Criterion)
	}
	c.Verdicts = append(c.Verdicts, v)
	return nil
}

// offer puts a finding's action among the options and returns its id, if the configuration allows it.
func offer(ctx context.Context, env *Environment, facts *Facts, choice action.Choice, criterion *incident.Criterion) string {
	ctx, cancel := context.WithTimeout(ctx, tools.Timeout)
	defer cancel()
	c := &facts.Case
	plan, err := env.actions.Plan(ctx, choice, c.Changes)
	if err != nil {
		facts.Withheld[choice.Service] = append(facts.Withheld[choice.Service], clean(err.Error(), 300))
		return ""
	}
	i := slices.IndexFunc(c.Options, func(o incident.Option) bool { return o.Plan.String() == plan.String() })
	if i < 0 {
		i = len(c.Options)
		c.Options = append(c.Options, incident.Option{ID: "A" + strconv.Itoa(i+1), Service: choice.Service, Kind: plan.Steps[0].Kind, Plan: plan,
			About: env.Services[choice.Service].Actions[choice.Name].About})
	}
	if criterion != nil {
		c.Options[i].Plan.Criteria = append(c.Options[i].Plan.Criteria, *criterion)
	}
	return c.Options[i].ID
}

// readRecord judges a criterion by reading its record again.
func (a *Agent) readRecord(ctx context.Context, env *Environment, id incident.ID, c incident.Criterion) tools.Health {
	now := a.DB.Now()
	scope := tools.Scope{Env: env.Name, Incident: id, From: now.Add(-time.Minute), AlertAt: now, To: now}
	result, err := env.registry.For(nil).Call(ctx, scope, c.Query, runbook.Call{Args: c.Args}.Arguments())
	var shown bool
	if err == nil {
		shown, err = runbook.Shows(c.Condition, result)
	}
	switch {
	case err != nil:
		return tools.Health{State: tools.Unknown, Detail: fmt.Sprintf("%s: %v", c.Query, err)}
	case shown:
		return tools.Health{State: tools.Healthy, Detail: result.Text}
	}
	return tools.Health{State: tools.Sick, Detail: result.Text}
}

// HoldFor is how long a plan's criteria must hold. A record is a fact, not a rate, so one reading settles it.
func (v Verify) HoldFor(plan incident.Plan) time.Duration {
	if slices.ContainsFunc(plan.Criteria, func(c incident.Criterion) bool { return c.Kind != incident.ByRecord }) {
		return v.Hold
	}
	return 0
}
