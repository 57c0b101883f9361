package agent

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/store"
	"deputy/policy"
)

const selectIncidents = `SELECT to_json(i) FROM incidents i `

func readIncident(ctx context.Context, q sqlx.QueryerContext, id incident.ID, lock string) (incident.Incident, error) {
	found, err := store.SelectJSON[incident.Incident](ctx, q, selectIncidents+`WHERE id = $1 `+lock, id)
	if err != nil {
		return incident.Incident{}, fmt.Errorf("read %s: %w", id, err)
	}
	if len(found) == 0 {
		return incident.Incident{}, incident.NotFound("There is no %s.", id)
	}
	return found[0], nil
}

// An edit is a transaction that holds one incident's lock. Every transition goes through one.
type edit struct {
	*store.Tx
	agent  *Agent
	inc    incident.Incident
	env    *Environment
	by     policy.Person // zero for Deputy itself
	dirty  bool
	showAt time.Time // zero is at once
	trace  string    // one transaction may serve many deliveries
}

func (a *Agent) lock(ctx context.Context, tx *store.Tx, id incident.ID) (*edit, error) {
	inc, err := readIncident(ctx, tx, id, `FOR NO KEY UPDATE`)
	if err != nil {
		return nil, err
	}
	tx.Now = a.DB.Now() // the wait for the lock may have been long
	return &edit{Tx: tx, agent: a, inc: inc, env: a.EnvironmentOf(inc.Env), trace: tx.Trace}, nil
}

func (a *Agent) editIn(ctx context.Context, tx *store.Tx, id incident.ID, by policy.Person, fn func(*edit) error) error {
	e, err := a.lock(ctx, tx, id)
	if err != nil {
		return err
	}
	e.by = by
	if err := fn(e); err != nil {
		return err
	}
	return e.save(ctx)
}

// edit changes an incident as Deputy.
func (a *Agent) edit(ctx context.Context, id incident.ID, fn func(*edit) error) error {
	return a.DB.Tx(ctx, func(tx *store.Tx) error { return a.editIn(ctx, tx, id, policy.Person{}, fn) })
}

// respond changes an incident as a person, who must be one of its responders.
func (a *Agent) respond(ctx context.Context, actor policy.Actor, id incident.ID, what string, fn func(*edit) error) error {
	return policy.Act(ctx, a.DB, actor, id, what, func(tx *store.Tx, p policy.Person) error {
		if !p.Member() {
			return policy.Refuse(ctx, tx, "You have no role in Deputy.")
		}
		return a.editIn(ctx, tx, id, p, func(e *edit) error {
			if err := mustRespond(ctx, tx, p, e.inc.Env, e.inc.Services); err != nil {
				return err
			}
			return fn(e)
		})
	})
}

func mustRespond(ctx context.Context, q sqlx.QueryerContext, p policy.Person, env string, services []string) error {
	if p.Responds(env, services) {
		return nil
	}
	if len(services) > 0 {
		env = strings.Join(distinct(services, 5), " or ") + " in " + env
	}
	return policy.Refuse(ctx, q, "That needs the responder role for "+env+".")
}

func (e *edit) mustBeOpen() error {
	switch {
	case e.inc.MergedInto != 0:
		return incident.Conflict("%s was merged into %s.", e.inc.ID, e.inc.MergedInto)
	case !e.inc.Open():
		return incident.Conflict("%s is already resolved.", e.inc.ID)
	}
	return nil
}

// create stores a new incident and starts its investigation. The caller saves the edit.
func (a *Agent) create(ctx context.Context, tx *store.Tx, inc incident.Incident, by policy.Person) (*edit, error) {
	inc.Title = incident.Shorten(phrase.OneLine(inc.Title), 200)
	inc.State, inc.OpenedAt, inc.AlertedAt = incident.Investigating, tx.Now, tx.Now
	if inc.StartedAt.IsZero() || inc.StartedAt.After(tx.Now) {
		inc.StartedAt = tx.Now
	}
	err := tx.GetContext(ctx, &inc.ID, `
		INSERT INTO incidents (env, kind, title, text, services, severity, state, drill, started_at, opened_at, alerted_at)
		VALUES ($1, $2, $3, $4, '{}', $5, $6, $7, $8, $9, $9) RETURNING id`,
		inc.Env, inc.Kind, inc.Title, inc.Text, inc.Severity, inc.State, inc.Drill, inc.StartedAt, tx.Now)
	if err != nil {
		return nil, fmt.Errorf("open an incident: %w", err)
	}
	e := &edit{Tx: tx, agent: a, inc: inc, env: a.EnvironmentOf(inc.Env), by: by, trace: tx.Trace}
	e.record(incident.EventOpened, fmt.Sprintf("%s opened %s in %s: %s", e.who(), inc.ID, inc.Env, inc.Title), inc)
	e.enqueue(jobInvestigate)
	e.enqueueAt(jobWatch, tx.Now.Add(a.Intake.Silence))
	return e, nil
}

// save commits a new version if anything was recorded, and tells the watchers.
func (e *edit) save(ctx context.Context) error {
	if !e.dirty {
		return nil
	}
	i := e.inc
	_, err := e.ExecContext(ctx, `
		UPDATE incidents SET version = version + 1, services = $2, severity = $3, state = $4, outcome = $5, reason = $6,
			lead = $7, merged_into = $8, started_at = $9, alerted_at = $10, resolved_at = $11
		WHERE id = $1`,
		i.ID, pq.StringArray(distinct(i.Services, maxServices)), i.Severity, i.State, i.Outcome, i.Reason,
		i.Lead, i.MergedInto, i.StartedAt, i.AlertedAt, sql.NullTime{Time: i.ResolvedAt, Valid: !i.Open()})
	for _, kind := range e.agent.watchers {
		e.enqueueAt(kind, e.showAt)
	}
	return err
}

// maxServices bounds the services of one incident.
const maxServices = 1000

func (e *edit) who() string {
	if e.by.Name == "" {
		return "Deputy"
	}
	return e.by.Name
}

func (e *edit) record(kind incident.EventKind, text string, data any) {
	if e.dirty = true; slices.Contains(teaching, kind) {
		e.enqueue(jobLearn)
	}
	e.Record(incident.Event{Incident: e.inc.ID, Kind: kind, Actor: e.by.Name, Text: text}, data)
}

func (e *edit) log(kind incident.EventKind, format string, a ...any) {
	e.record(kind, fmt.Sprintf(format, a...), nil)
}

func (e *edit) enqueue(kind string) { e.enqueueAt(kind, time.Time{}) }

func (e *edit) enqueueAt(kind string, at time.Time) {
	e.Enqueue(store.Job{Kind: kind, Subject: strconv.FormatInt(int64(e.inc.ID), 10), At: at, Priority: e.inc.Severity.Rank(), Trace: e.trace})
}

// enter moves an open incident to a state. A resolved one stays resolved.
func (e *edit) enter(state incident.State) {
	if e.inc.Open() {
		e.inc.State, e.inc.Reason, e.dirty = state, "", true
	}
}
