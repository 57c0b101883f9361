package incident

import (
	"encoding/json"
	"time"
)

// An EventKind says what an event records.
type EventKind string

const (
	EventOpened     EventKind = "opened"
	EventAlerts     EventKind = "alerts"
	EventReopened   EventKind = "reopened"
	EventEvidence   EventKind = "evidence"
	EventModelCall  EventKind = "model call"
	EventDiagnosed  EventKind = "diagnosed"
	EventFeedback   EventKind = "feedback"
	EventProposed   EventKind = "proposed"
	EventDecided    EventKind = "decided"
	EventProposal   EventKind = "proposal" // its state changed
	EventReminded   EventKind = "reminded"
	EventAction     EventKind = "action"
	EventEscalated  EventKind = "escalated"
	EventPaged      EventKind = "paged"
	EventResolved   EventKind = "resolved"
	EventFixedBy    EventKind = "fixed by" // a person says what fixed it
	EventNote       EventKind = "note"
	EventSaid       EventKind = "said" // a chat message saved to the timeline
	EventQuestion   EventKind = "question"
	EventAnswer     EventKind = "answer"
	EventUpdate     EventKind = "update" // a notice to the team
	EventPostmortem EventKind = "postmortem"
	EventCorrected  EventKind = "corrected" // merged, split, taken, or a field set
	EventNotice     EventKind = "notice"    // Deputy has something to tell the thread
	EventMuted      EventKind = "muted"
	EventChange     EventKind = "change"
	EventRefused    EventKind = "refused"
	EventRoles      EventKind = "roles"
	EventRunbook    EventKind = "runbook"
	EventLesson     EventKind = "lesson"
	EventQuery      EventKind = "query"  // SQL for the operator's database
	EventAccess     EventKind = "access" // a token, a sign-in link or a session
	EventPruned     EventKind = "pruned"
	EventFreeze     EventKind = "freeze"
)

// An Event is one entry of the log from which the timeline, the audit trail,
// replay and the postmortem are all read.
type Event struct {
	ID       int64     `json:"id" db:"id"`
	Incident ID        `json:"incident,omitempty" db:"incident_id"`
	At       time.Time `json:"at" db:"at"`
	Kind     EventKind `json:"kind" db:"kind"`
	// Actor is a person's name. It is empty for Deputy itself.
	Actor string `json:"actor,omitempty" db:"actor"`
	// Text is a whole sentence, except that for a note, a question or an update it is what was written.
	Text string          `json:"text" db:"text"`
	Data json.RawMessage `json:"data,omitempty" db:"data"`
}

// Sentence is the event as a line of a timeline.
func (e Event) Sentence() string {
	verb, quoted := map[EventKind]string{
		EventNote: "noted", EventQuestion: "asked", EventUpdate: "told the team", EventFixedBy: "said what fixed it",
	}[e.Kind]
	switch {
	case quoted:
		return e.Actor + " " + verb + ": " + e.Text
	case e.Kind == EventAnswer:
		return "Deputy answered: " + e.Text
	case e.Kind == EventPaged:
		return "Deputy paged the on-call: " + e.Text
	}
	return e.Text
}
