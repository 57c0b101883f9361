package memory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// A Lesson is one verified or person-confirmed outcome, or something that a person wrote down.
type Lesson struct {
	ID       int64       `json:"id"`
	Env      string      `json:"env"`
	Incident incident.ID `json:"incident_id,omitempty" doc:"Absent if a person wrote the lesson"`
	Signature
	Cause  string `json:"cause,omitempty"`
	Action string `json:"action,omitempty" doc:"The plan that ran"`
	Fix    string `json:"fix,omitempty" doc:"The plan without its arguments"`
	Held   bool   `json:"held"`
	// Correction is a person's own words.
	Correction  string    `json:"correction,omitempty"`
	Author      string    `json:"author,omitempty"`
	At          time.Time `json:"at"`
	RetractedBy string    `json:"retracted_by,omitempty"`
}

// Outcome says what came of it: "INC-17, where the rollback held".
func (l Lesson) Outcome() string {
	if l.Fix == "" {
		return l.Incident.String()
	}
	return fmt.Sprintf("%s, where the %s %s", l.Incident, strings.TrimPrefix(l.Fix, l.Service+" "), map[bool]string{true: "held", false: "did not hold"}[l.Held])
}

// String is the lesson in a sentence or three.
func (l Lesson) String() string {
	if l.Incident == 0 {
		return l.Author + " wrote: " + l.Correction
	}
	text := l.Outcome() + "."
	if l.Correction != "" {
		text += " " + l.Correction
	}
	if l.Cause != "" {
		text += " The cause then: " + l.Cause
	}
	return text
}

// Put stores a lesson and returns its number. An incident's lesson replaces the
// one at its position, and stays retracted if that was.
func Put(ctx context.Context, tx *store.Tx, l Lesson, position int) (id int64, err error) {
	err = tx.GetContext(ctx, &id, `
		INSERT INTO lessons (env, incident_id, position, service, trigger, signs, cause, action, fix, held, correction, author, at)
		VALUES ($1, $2, $3, $4, $5, coalesce($6::text[], '{}'), $7, $8, $9, $10, $11, $12, $13)
		ON CONFLICT (incident_id, position) WHERE incident_id <> 0 DO UPDATE SET service = $4, trigger = $5, signs = excluded.signs,
			cause = $7, action = $8, fix = $9, held = $10, correction = $11, author = $12
		RETURNING id`,
		l.Env, l.Incident, position, l.Service, l.Trigger, pq.StringArray(l.Signs), l.Cause, l.Action, l.Fix, l.Held, l.Correction, l.Author, l.At)
	return id, err
}

// Retract keeps a lesson from being recalled again.
func Retract(ctx context.Context, tx *store.Tx, id int64, by string) error {
	_, err := tx.ExecContext(ctx, `UPDATE lessons SET retracted_by = $2 WHERE id = $1`, id, by)
	return err
}

// A Filter selects lessons. Its zero fields select all that stand.
type Filter struct {
	ID       int64
	Env      string
	Service  string
	Incident incident.ID
	// Retracted includes the retracted ones.
	Retracted bool
	// Before is the last id of the previous page.
	Before int64
	// Limit defaults to 50, and is 500 at most.
	Limit int
}

// List returns lessons, newest first.
func List(ctx context.Context, q sqlx.QueryerContext, f Filter) ([]Lesson, error) {
	if f.Limit <= 0 {
		f.Limit = 50
	}
	return store.SelectJSON[Lesson](ctx, q, `
		SELECT to_json(l) FROM lessons l
		WHERE ($1::bigint = 0 OR id = $1) AND ($2 = '' OR env = $2) AND ($3 = '' OR service = $3)
			AND ($4::bigint = 0 OR incident_id = $4 AND incident_id <> 0) AND ($5 OR retracted_by = '') AND ($6::bigint = 0 OR id < $6)
		ORDER BY id DESC LIMIT $7`, f.ID, f.Env, f.Service, f.Incident, f.Retracted, f.Before, min(f.Limit, 500))
}

// A Cue is an incident that wants reminding.
type Cue struct {
	Env      string
	Incident incident.ID
	Signature
	// Services and Stems find what people wrote: a lesson must share two stems, and be about one of the services or none.
	Services, Stems []string
}

// Recall returns the lessons of similar incidents, newest first, and then up to two that people wrote.
// It weighs the latest 200 of the service and trigger, and however old, those with the very same signs.
func Recall(ctx context.Context, q sqlx.QueryerContext, c Cue) ([]Lesson, error) {
	const alike = `SELECT * FROM lessons WHERE incident_id <> 0 AND retracted_by = '' AND env = $1 AND service = $2 AND trigger = $3`
	found, err := store.SelectJSON[Lesson](ctx, q, `
		SELECT to_json(l) FROM (
			(SELECT * FROM (`+alike+` ORDER BY id DESC LIMIT 200) recent WHERE signs && $4::text[])
			UNION (`+alike+` AND hash_array(signs) = hash_array($4::text[]) ORDER BY id DESC LIMIT 20)
			UNION (SELECT l.* FROM (SELECT DISTINCT unnest($6::text[] || ''::text)) AS s (name),
				LATERAL (SELECT * FROM lessons WHERE incident_id = 0 AND retracted_by = '' AND env = $1 AND service = s.name ORDER BY id DESC LIMIT 1000) l,
				LATERAL (SELECT count(*) AS shared FROM unnest(signs) sign WHERE sign = ANY($7::text[])) n
				WHERE signs && $7::text[] AND shared >= 2 ORDER BY shared DESC, id DESC LIMIT 2)) l
		WHERE incident_id <> $5 OR incident_id = 0 ORDER BY incident_id = 0, id DESC`,
		c.Env, c.Service, c.Trigger, pq.StringArray(c.Signs), c.Incident, pq.StringArray(c.Services), pq.StringArray(c.Stems))
	return slices.DeleteFunc(found, func(l Lesson) bool { return l.Incident != 0 && !similar(l.Signs, c.Signs) }), err
}
