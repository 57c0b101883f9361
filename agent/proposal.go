package agent

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/policy"
	"deputy/tools"
)

// A ProposalState is where a proposal stands.
type ProposalState string

const (
	Pending   ProposalState = "pending"
	Approved  ProposalState = "approved"
	Running   ProposalState = "running"
	Verifying ProposalState = "verifying"
	Undoing   ProposalState = "undoing"

	Rejected   ProposalState = "rejected"
	Expired    ProposalState = "expired"
	Superseded ProposalState = "superseded"
	Withdrawn  ProposalState = "withdrawn" // a check before a step stopped it
	Failed     ProposalState = "failed"
	Unknown    ProposalState = "outcome unknown"
	Unverified ProposalState = "not verified"
	Unhelpful  ProposalState = "did not help"
	Undone     ProposalState = "undone"
	Recovered  ProposalState = "recovered"
	Published  ProposalState = "published"
)

// transitions lists where each state can lead. The others are final.
var transitions = map[ProposalState][]ProposalState{
	Pending:    {Approved, Rejected, Expired, Superseded},
	Approved:   {Running, Withdrawn},
	Running:    {Verifying, Unverified, Published, Withdrawn, Failed, Unknown},
	Verifying:  {Recovered, Unverified, Unhelpful, Undoing},
	Undoing:    {Undone, Withdrawn, Failed, Unknown},
	Unverified: {Recovered}, // on a person's word
}

// Live reports whether the proposal awaits a decision or is being carried out.
func (s ProposalState) Live() bool {
	return slices.Contains([]ProposalState{Pending, Approved, Running, Verifying, Undoing}, s)
}

// Terms are what people approve. They never change.
type Terms struct {
	policy.Facts
	Needs  policy.Requirements `json:"needs"`
	About  string              `json:"about,omitempty"`
	DryRun string              `json:"dry_run,omitempty"`
}

// A Proposal is a plan put to people, and what came of it.
type Proposal struct {
	ID       string      `json:"id"`
	Incident incident.ID `json:"incident_id"`
	// Public marks a message, which runs beside the fix and leaves the incident's state alone.
	Public      bool `json:"public"`
	Terms       `json:"terms"`
	RequestedBy int64         `json:"requested_by" doc:"A person's id, or 0 for Deputy"`
	Requester   string        `json:"requester,omitempty"`
	CreatedAt   time.Time     `json:"created_at"`
	ExpiresAt   time.Time     `json:"expires_at"`
	State       ProposalState `json:"state"`
	StateAt     time.Time     `json:"state_at"`
	Detail      string        `json:"detail,omitempty"`
	Reminders   int           `json:"reminders"`
	Decisions   []Decision    `json:"decisions"`
	Actions     []Action      `json:"actions"`

	// Health is verification's latest reading, which has been the same since HealthSince.
	Health      tools.HealthState `json:"health"`
	HealthSince time.Time         `json:"health_since"`
	ReadAt      time.Time         `json:"read_at"`
}

// A Decision is one person's.
type Decision struct {
	PersonID int64     `json:"person_id"`
	Person   string    `json:"person"`
	Approve  bool      `json:"approve"`
	Via      string    `json:"via"`
	At       time.Time `json:"at"`
}

// An ActionState is what is known of one write.
type ActionState string

const (
	ActionRunning ActionState = "running"
	ActionDone    ActionState = "done"
	ActionFailed  ActionState = "failed"
	ActionMoved   ActionState = "not sent" // the target had changed
	ActionUnknown ActionState = "outcome unknown"
)

// An Action is one step of a proposal, once it has begun.
type Action struct {
	Undo      bool        `json:"undo"`
	Position  int         `json:"position"`
	Operation string      `json:"operation"`
	State     ActionState `json:"state"`
	Detail    string      `json:"detail,omitempty"`
	Ref       string      `json:"ref,omitempty"`
	StartedAt time.Time   `json:"started_at"`
}

// Step returns the step that an action carries out.
func (p *Proposal) Step(a Action) incident.Step {
	if a.Undo {
		return p.Plan.Undo[a.Position]
	}
	return p.Plan.Steps[a.Position]
}

// Wrote reports whether any of the proposal's writes took effect, or may have.
func (p *Proposal) Wrote() bool {
	return slices.ContainsFunc(p.Actions, func(a Action) bool { return a.State != ActionFailed && a.State != ActionMoved })
}

// Approvers names those who approved.
func (p *Proposal) Approvers() string {
	var names []string
	for _, d := range p.Decisions {
		if d.Approve {
			names = append(names, d.Person)
		}
	}
	return strings.Join(names, " and ")
}

// covers reports whether approving p would be approving these terms.
func (p *Proposal) covers(t Terms) bool {
	sameStep := func(a, b incident.Step) bool {
		return a.String() == b.String() && a.Target == b.Target && (len(a.Expect)+len(b.Expect) == 0 || reflect.DeepEqual(a.Expect, b.Expect))
	}
	return slices.EqualFunc(p.Plan.Steps, t.Plan.Steps, sameStep) && p.Needs.Quorum >= t.Needs.Quorum && slices.Equal(p.Needs.Roles, t.Needs.Roles)
}

func readProposals(ctx context.Context, q sqlx.QueryerContext, where string, args ...any) ([]*Proposal, error) {
	return store.SelectJSON[*Proposal](ctx, q, `
		SELECT to_json(p) FROM (
			SELECT *, (SELECT name FROM people WHERE id = requested_by) AS requester,
				(SELECT coalesce(json_agg(d ORDER BY at), '[]') FROM (
					SELECT person_id, name AS person, approve, via, at FROM decisions JOIN people ON people.id = person_id
					WHERE proposal_id = proposals.id) d) AS decisions,
				(SELECT coalesce(json_agg(a ORDER BY undo, position), '[]') FROM actions a WHERE proposal_id = proposals.id) AS actions
			FROM proposals WHERE `+where+`) p ORDER BY serial`, args...)
}

func readProposal(ctx context.Context, q sqlx.QueryerContext, id string) (*Proposal, error) {
	found, err := readProposals(ctx, q, `id = $1`, redact.Text(id))
	if err != nil {
		return nil, fmt.Errorf("read proposal: %w", err)
	}
	if len(found) == 0 {
		return nil, incident.NotFound("There is no such proposal.")
	}
	return found[0], nil
}

func incidentOf(ctx context.Context, q sqlx.QueryerContext, proposal string) (incident.ID, error) {
	var ids []incident.ID
	if err := sqlx.SelectContext(ctx, q, &ids, `SELECT incident_id FROM proposals WHERE id = $1`, redact.Text(proposal)); err != nil {
		return 0, fmt.Errorf("read proposal: %w", err)
	}
	if len(ids) == 0 {
		return 0, incident.NotFound("There is no such proposal.")
	}
	return ids[0], nil
}

// withProposal reads a proposal once its incident is locked.
func withProposal(ctx context.Context, id string, fn func(*edit, *Proposal) error) func(*edit) error {
	return func(e *edit) error {
		p, err := readProposal(ctx, e, id)
		if err != nil {
			return err
		}
		return fn(e, p)
	}
}

// editProposal changes a proposal as Deputy.
func (a *Agent) editProposal(ctx context.Context, id string, fn func(*edit, *Proposal) error) error {
	return a.DB.Tx(ctx, func(tx *store.Tx) error {
		of, err := incidentOf(ctx, tx, id)
		if err != nil {
			return err
		}
		return a.editIn(ctx, tx, of, policy.Person{}, withProposal(ctx, id, fn))
	})
}

// liveProposal returns the fix, or the public message, that is in hand. It is nil if there is none.
func (e *edit) liveProposal(ctx context.Context, public bool) (*Proposal, error) {
	found, err := readProposals(ctx, e, `incident_id = $1 AND public = $2 AND state IN ('pending', 'approved', 'running', 'verifying', 'undoing')`, e.inc.ID, public)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// A ProposalEvent is the data of an event about a proposal.
type ProposalEvent struct {
	Proposal string        `json:"proposal"`
	State    ProposalState `json:"state,omitempty"`
}

// move makes one transition.
func (e *edit) move(ctx context.Context, p *Proposal, to ProposalState, detail string) error {
	if !slices.Contains(transitions[p.State], to) {
		return fmt.Errorf("proposal %s cannot go from %s to %s", p.ID, p.State, to)
	}
	p.State, p.StateAt, p.Detail = to, e.Now, clean(detail, 600)
	e.record(incident.EventProposal, strings.TrimSpace(fmt.Sprintf("%s: %s. %s", p.Name(), to, p.Detail)), ProposalEvent{p.ID, to})
	_, err := e.ExecContext(ctx, `UPDATE proposals SET state = $2, state_at = $3, detail = $4 WHERE id = $1`, p.ID, to, e.Now, p.Detail)
	return err
}

// Name says in a few words what is proposed.
func (t Terms) Name() string {
	if step := t.Plan.Steps[0]; step.Kind == incident.Publish {
		return "the " + step.Name + " update"
	}
	return t.Plan.String()
}

func (e *edit) enqueueFor(p *Proposal, kind string, at time.Time) {
	e.Enqueue(store.Job{Kind: kind, Subject: p.ID, At: at, Priority: e.inc.Severity.Rank()})
}
