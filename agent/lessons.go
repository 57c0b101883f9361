package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"deputy/agent/memory"
	"deputy/agent/runbook"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// Lessons lists lessons, newest first, for anyone who has a role.
func (a *Agent) Lessons(ctx context.Context, actor policy.Actor, f memory.Filter) ([]memory.Lesson, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, err
	}
	env := a.Environment(clean(f.Env, 100))
	if f.Service = env.Service(clean(f.Service, 253)); f.Env != "" {
		f.Env = env.Name
	}
	return memory.List(ctx, a.DB.DB, f)
}

// An Advice is a lesson in a person's words. What it leaves out is taken from its text.
type Advice struct {
	Text    string `json:"text"`
	Env     string `json:"env,omitempty"`
	Service string `json:"service,omitempty"`
}

// AddLesson stores what a responder wants recalled.
func (a *Agent) AddLesson(ctx context.Context, actor policy.Actor, advice Advice) (l memory.Lesson, err error) {
	if l.Correction, err = checkText("lesson", advice.Text); err != nil {
		return l, err
	}
	env := a.Environment(cmp.Or(clean(advice.Env, 100), a.envInText(l.Correction)))
	if advice.Env != "" && !env.known {
		return l, incident.Invalid("There is no environment %q.", env.Name)
	}
	l.Env, l.Service = env.Name, cmp.Or(env.Service(clean(advice.Service, 253)), cmp.Or(env.mentioned(l.Correction)...))
	err = policy.Act(ctx, a.DB, actor, 0, "add a lesson", func(tx *store.Tx, p policy.Person) error {
		if err := mustTeach(ctx, tx, p, l); err != nil {
			return err
		}
		stems, err := runbook.Stems(ctx, tx, l.Service+" "+l.Correction)
		if err != nil {
			return err
		}
		l.Signs, l.Author, l.At = distinct(stems[0], 200), p.Name, tx.Now
		l.ID, err = memory.Put(ctx, tx, l, 0)
		tx.Record(incident.Event{Kind: incident.EventLesson, Actor: p.Name, Text: fmt.Sprintf("%s added lesson %d: %s", p.Name, l.ID, l.Correction)}, nil)
		return err
	})
	return l, err
}

// mustTeach wants a responder of the lesson's service. One about no service is recalled for all, so it wants a responder of all.
func mustTeach(ctx context.Context, tx *store.Tx, p policy.Person, l memory.Lesson) error {
	if p.Holds(policy.Responder, l.Env, l.Service) {
		return nil
	}
	return policy.Refuse(ctx, tx, fmt.Sprintf("That needs the responder role for %s in %s.", cmp.Or(l.Service, "every service"), l.Env))
}

// RetractLesson keeps a lesson from ever being recalled again. It stays on record.
func (a *Agent) RetractLesson(ctx context.Context, actor policy.Actor, id int64) error {
	return policy.Act(ctx, a.DB, actor, 0, "retract a lesson", func(tx *store.Tx, p policy.Person) error {
		if !p.Member() {
			return policy.Refuse(ctx, tx, "You have no role in Deputy.")
		}
		found, err := memory.List(ctx, tx, memory.Filter{ID: id, Retracted: true})
		if err != nil {
			return err
		} else if len(found) == 0 || id == 0 {
			return incident.NotFound("There is no lesson %d.", id)
		}
		if err := mustTeach(ctx, tx, p, found[0]); err != nil || found[0].RetractedBy != "" {
			return err
		}
		tx.Record(incident.Event{Kind: incident.EventLesson, Actor: p.Name, Text: fmt.Sprintf("%s retracted lesson %d.", p.Name, id)}, nil)
		return memory.Retract(ctx, tx, id, p.Name)
	})
}

// teaching are the events after which an incident's lessons may differ.
var teaching = []incident.EventKind{incident.EventResolved, incident.EventReopened, incident.EventFeedback, incident.EventFixedBy}

// learn draws an incident's lessons afresh from its record: one for each fix
// that verification or a person judged, with what people said on the last.
func (a *Agent) learn(ctx context.Context, id incident.ID) (time.Time, error) {
	return time.Time{}, a.edit(ctx, id, func(e *edit) error {
		if e.inc.Drill {
			return nil
		}
		var events []incident.Event
		if err := e.SelectContext(ctx, &events, `SELECT id, at, kind, actor, text FROM events WHERE incident_id = $1 AND kind IN ($2, $3, $4) ORDER BY id`,
			id, incident.EventReopened, incident.EventFeedback, incident.EventFixedBy); err != nil {
			return err
		}
		lessons, err := e.judgedFixes(ctx, events)
		if err != nil {
			return err
		}
		if said, by := testimony(events); by != "" {
			if len(lessons) == 0 {
				if lessons, err = e.lessonAt(ctx, e.Now, false); err != nil || len(lessons) == 0 {
					return err
				}
			}
			lessons[len(lessons)-1].Correction, lessons[len(lessons)-1].Author = said, by
		}
		for i, l := range lessons {
			if _, err := memory.Put(ctx, e.Tx, l, i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *edit) judgedFixes(ctx context.Context, events []incident.Event) (lessons []memory.Lesson, err error) {
	judged, err := readProposals(ctx, e, `incident_id = $1 AND state IN ($2, $3, $4)`, e.inc.ID, Recovered, Unhelpful, Undone)
	if err != nil {
		return nil, err
	}
	for _, p := range judged {
		held := p.State == Recovered && !slices.ContainsFunc(events, func(ev incident.Event) bool {
			return ev.Kind == incident.EventReopened && !ev.At.Before(p.StateAt)
		})
		found, err := e.lessonAt(ctx, p.CreatedAt, held && p.RequestedBy == 0)
		if err != nil {
			return nil, err
		}
		for _, l := range found {
			l.Action, l.Fix, l.Held = p.Plan.String(), memory.FixOf(p.Plan), held
			lessons = append(lessons, l)
		}
	}
	return lessons, nil
}

// lessonAt begins a lesson from the look that stood at a time, if there is any look.
// It keeps the cause only if its fix proved it or a person marked it right.
func (e *edit) lessonAt(ctx context.Context, at time.Time, proved bool) ([]memory.Lesson, error) {
	looks, err := store.SelectJSON[fullLook](ctx, e, `
		SELECT json_build_object('diagnosis', diagnosis, 'feedback', feedback, 'facts', facts) FROM looks
		WHERE incident_id = $1 ORDER BY at <= $2 DESC, number DESC LIMIT 1`, e.inc.ID, at)
	if err != nil || len(looks) == 0 {
		return nil, err
	}
	l := memory.Lesson{Env: e.inc.Env, Incident: e.inc.ID, Signature: memory.SignatureOf(looks[0].Facts.Case), At: e.Now}
	if said := looks[0].Feedback; said == "right" || proved && said == "" {
		l.Cause = looks[0].Diagnosis.Cause
	}
	return []memory.Lesson{l}, nil
}

// testimony is people's latest word on the diagnosis and on the fix, and who spoke last.
func testimony(events []incident.Event) (said, by string) {
	var onCause, onFix string
	for _, ev := range events {
		switch ev.Kind {
		case incident.EventFixedBy:
			onFix, by = ev.Sentence(), ev.Actor
		case incident.EventFeedback:
			onCause, by = ev.Text, ev.Actor
		}
	}
	return strings.TrimSpace(incident.Shorten(onCause, 1000) + " " + incident.Shorten(onFix, 1000)), by
}
