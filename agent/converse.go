package agent

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"deputy/agent/diagnose"
	"deputy/internal/incident"
	"deputy/policy"
)

// noteTool marks evidence that a person gave.
const noteTool = "note"

// Note adds what a person knows to the evidence. The diagnosis is then revised,
// and a proposal that Deputy made without this knowledge retires.
func (a *Agent) Note(ctx context.Context, actor policy.Actor, id incident.ID, text string) error {
	text, err := checkText("note", text)
	if err != nil {
		return err
	}
	return a.respond(ctx, actor, id, "add a note", func(e *edit) error {
		e.log(incident.EventNote, "%s", text)
		if !e.inc.Open() {
			return nil
		}
		if _, err := e.addEvidence(ctx, incident.Evidence{Tool: noteTool, Text: text, Origin: incident.Origin{Source: e.by.Name}}); err != nil {
			return err
		}
		return e.rethink(ctx, e.by.Name+" added a note, so the diagnosis is being revised.")
	})
}

// rethink retires Deputy's pending proposal and investigates again, unless an action is under way.
func (e *edit) rethink(ctx context.Context, why string) error {
	live, err := e.liveProposal(ctx, false)
	if err != nil || live != nil && live.State != Pending {
		return err
	}
	if e.reinvestigate(); live == nil || live.RequestedBy != 0 {
		return nil
	}
	e.enter(incident.Investigating)
	return e.move(ctx, live, Superseded, why)
}

// Save records a chat message on the timeline.
func (a *Agent) Save(ctx context.Context, actor policy.Actor, id incident.ID, author, text string) error {
	text, err := checkText("message", text)
	if err != nil {
		return err
	}
	return a.respond(ctx, actor, id, "save a message", func(e *edit) error {
		e.log(incident.EventSaid, "%s said: %s", clean(author, 80), text)
		return nil
	})
}

// FixedBy records a person's answer to "What fixed it?".
func (a *Agent) FixedBy(ctx context.Context, actor policy.Actor, id incident.ID, text string) error {
	text, err := checkText("answer", text)
	if err != nil {
		return err
	}
	return a.respond(ctx, actor, id, "say what fixed it", func(e *edit) error {
		e.log(incident.EventFixedBy, "%s", text)
		return nil
	})
}

// Feedback records whether a look's diagnosis was right. With a wrong one a person may say what was true.
func (a *Agent) Feedback(ctx context.Context, actor policy.Actor, id incident.ID, look int, right bool, correction string) error {
	verdict := map[bool]string{true: "right", false: "wrong"}[right]
	return a.respond(ctx, actor, id, "mark a diagnosis "+verdict, func(e *edit) error {
		var marked []int
		err := e.SelectContext(ctx, &marked, `UPDATE looks SET feedback = $3 WHERE incident_id = $1 AND number = $2::bigint RETURNING number`, id, look, verdict)
		if err != nil {
			return err
		} else if len(marked) == 0 {
			return incident.NotFound("%s has no diagnosis number %d.", id, look)
		}
		correction = clean(strings.TrimSpace(correction), maxText)
		e.record(incident.EventFeedback, strings.TrimSpace(e.by.Name+" marked the diagnosis "+verdict+". "+correction), Feedback{look, right, correction})
		return nil
	})
}

// Feedback is the data of a feedback event.
type Feedback struct {
	Look       int    `json:"look"`
	Right      bool   `json:"right"`
	Correction string `json:"correction,omitempty"`
}

type question struct {
	Roles []string `json:"roles"` // the asker's, which limit the tools
}

// A Reply is the data of an answer event.
type Reply struct {
	Question int64  `json:"question"`
	Asked    string `json:"asked"`
	incident.Answer
}

// Ask has a question answered from evidence. The answer follows as an event.
func (a *Agent) Ask(ctx context.Context, actor policy.Actor, id incident.ID, text string) error {
	text, err := checkText("question", text)
	if err != nil {
		return err
	}
	return a.respond(ctx, actor, id, "ask", func(e *edit) error {
		e.record(incident.EventQuestion, text, question{e.by.Roles(e.inc.Env)})
		e.enqueue(jobAnswer)
		return nil
	})
}

// answer takes the oldest question that has none.
func (a *Agent) answer(ctx context.Context, id incident.ID) (time.Time, error) {
	var waiting []incident.Event
	err := a.DB.DB.SelectContext(ctx, &waiting, `
		SELECT * FROM events WHERE incident_id = $1 AND kind = $2
			AND id > (SELECT coalesce(max((data->>'question')::bigint), 0) FROM events WHERE incident_id = $1 AND kind = $3)
		ORDER BY id LIMIT 1`, id, incident.EventQuestion, incident.EventAnswer)
	if err != nil || len(waiting) == 0 {
		return time.Time{}, err
	}
	inc, err := readIncident(ctx, a.DB.DB, id, "")
	if err != nil {
		return time.Time{}, err
	}
	env := a.EnvironmentOf(inc.Env)
	c := diagnose.Case{Scope: a.scopeOf(env, inc, nil)}
	if look, err := lastLook(ctx, a.DB.DB, id); err != nil {
		return time.Time{}, err
	} else if look != nil {
		c = look.Facts.Case
	} else if inc.Open() && inc.State != incident.NeedsPerson {
		return a.DB.Now().Add(time.Second), nil // the first evidence is on its way
	}
	c.Incident, c.Scope.To = inc, a.DB.Now()
	var asker question
	if err := json.Unmarshal(waiting[0].Data, &asker); err != nil {
		return time.Time{}, err
	}
	reply := Reply{Question: waiting[0].ID, Asked: waiting[0].Text}
	err = a.consult(ctx, id, env.registry.For(asker.Roles), func(ctx context.Context, v diagnose.Investigator, l diagnose.Ledger) (err error) {
		reply.Answer, err = v.Answer(ctx, c, reply.Asked, l)
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	return a.DB.Now(), a.edit(ctx, id, func(e *edit) error {
		var said []string
		for _, claim := range reply.Claims {
			said = append(said, claim.Text)
		}
		e.record(incident.EventAnswer, strings.TrimSpace(strings.Join(append(said, reply.Remark), " ")), reply)
		return nil
	})
}
