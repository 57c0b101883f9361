package agent

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/policy"
)

// maxText is the most characters that a person's note, question or description can hold.
const maxText = 4000

// checkText masks what a person wrote, and refuses it if it is empty or too long.
func checkText(what, text string) (string, error) {
	if n := utf8.RuneCountInString(text); n > maxText {
		return "", incident.Invalid("The %s is %d characters long. The limit is %d.", what, n, maxText)
	}
	if text = strings.TrimSpace(redact.Text(text)); text == "" {
		return "", incident.Invalid("The %s is empty.", what)
	}
	return text, nil
}

// A Report is a person's account of a problem. What it leaves out is taken from its text.
type Report struct {
	Text     string `json:"text"`
	Env      string `json:"env,omitempty"`
	Service  string `json:"service,omitempty"`
	Severity string `json:"severity,omitempty"`
}

// Open starts an incident from a person's report.
func (a *Agent) Open(ctx context.Context, actor policy.Actor, r Report) (inc incident.Incident, err error) {
	inc = incident.Incident{Kind: incident.KindManual}
	if inc.Text, err = checkText("description", r.Text); err != nil {
		return inc, err
	}
	env := a.Environment(cmp.Or(r.Env, a.envInText(inc.Text)))
	if r.Env != "" && !env.known {
		return inc, incident.Invalid("There is no environment %q.", r.Env)
	}
	if inc.Severity, err = checkSeverity(cmp.Or(r.Severity, string(incident.High))); err != nil {
		return inc, err
	}
	inc.Env, inc.Title, inc.Services = env.Name, inc.Text, env.mentioned(inc.Text)
	if r.Service != "" {
		inc.Services = []string{env.Service(clean(r.Service, 253))}
	}
	return a.open(ctx, actor, inc)
}

func (a *Agent) open(ctx context.Context, actor policy.Actor, draft incident.Incident) (inc incident.Incident, err error) {
	err = policy.Act(ctx, a.DB, actor, 0, "open an incident", func(tx *store.Tx, p policy.Person) error {
		if err := mustRespond(ctx, tx, p, draft.Env, draft.Services); err != nil {
			return err
		}
		e, err := a.create(ctx, tx, draft, p)
		if err != nil {
			return err
		}
		inc = e.inc
		return e.save(ctx)
	})
	return inc, err
}

func checkSeverity(text string) (incident.Severity, error) {
	severity, ok := incident.ParseSeverity(text)
	if !ok {
		return "", incident.Invalid("%q is not a severity. Use critical, high, warning or info.", text)
	}
	return severity, nil
}

// Investigate takes a fresh look at an incident.
func (a *Agent) Investigate(ctx context.Context, actor policy.Actor, id incident.ID) error {
	return a.respond(ctx, actor, id, "investigate", (*edit).lookAgain)
}

func (e *edit) lookAgain() error {
	if err := e.mustBeOpen(); err != nil {
		return err
	}
	e.log(incident.EventCorrected, "%s asked for a fresh look.", e.who())
	e.reinvestigate()
	return nil
}

func (e *edit) reinvestigate() {
	if e.inc.State == incident.NeedsPerson {
		e.enter(incident.Investigating)
	}
	e.enqueue(jobInvestigate)
}
