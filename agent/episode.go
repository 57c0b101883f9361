package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// An episode is one stretch of one alert's firing. Its times are the sender's,
// since only they order deliveries that come twice or late.
type episode struct {
	Key      string      `db:"key" json:"key"`
	Incident incident.ID `db:"incident_id" json:"incident_id"`
	Firing   bool        `db:"firing" json:"firing"`
	StartsAt time.Time   `db:"starts_at" json:"starts_at"`
	EndsAt   time.Time   `db:"ends_at" json:"ends_at"`
	SeenAt   time.Time   `db:"seen_at" json:"seen_at"`
	// Open is whether the incident was open when the batch began.
	Open bool `db:"open" json:"-"`
	// These are set for an episode that this batch began.
	Name    string          `db:"-" json:"name"`
	Service string          `db:"-" json:"service"`
	Body    *incident.Alert `db:"-" json:"body"`
	changed bool
}

func (ep *episode) end(al incident.Alert) {
	ep.Firing, ep.StartsAt = false, incident.Latest(ep.StartsAt, al.StartsAt)
	ep.EndsAt = incident.Latest(ep.EndsAt, ep.StartsAt, al.EndsAt)
}

// alertKey includes the environment, except for PagerDuty, whose later events carry no labels.
func alertKey(al incident.Alert) string {
	if al.Page != nil {
		return "pagerduty/" + al.Page.ID
	}
	return al.Env + "/" + al.Key
}

// episodes holds the latest episode of each key.
type episodes struct {
	latest  map[string]*episode
	changed []*episode
}

func (s *episodes) load(ctx context.Context, tx *store.Tx, keys []string) error {
	var rows []*episode
	err := tx.SelectContext(ctx, &rows, `
		SELECT DISTINCT ON (key) key, incident_id, firing, starts_at, ends_at, seen_at,
			coalesce((SELECT state <> 'resolved' FROM incidents WHERE id = incident_id), false) AS open
		FROM alerts WHERE key = ANY($1) ORDER BY key, starts_at DESC, incident_id DESC`, pq.StringArray(distinct(keys, len(keys))))
	s.latest = make(map[string]*episode, len(keys))
	for _, row := range rows {
		s.latest[row.Key] = row
	}
	return err
}

func (s *episodes) change(ep *episode) {
	if !ep.changed {
		ep.changed, s.changed = true, append(s.changed, ep)
	}
}

// begin makes an alert's episode the latest of its key.
func (s *episodes) begin(al incident.Alert, id incident.ID, now time.Time) *episode {
	key := alertKey(al)
	ep := s.latest[key]
	if ep == nil || ep.Incident != id {
		ep = &episode{Key: key, Incident: id}
		s.latest[key] = ep
	}
	ep.Firing, ep.StartsAt, ep.EndsAt, ep.SeenAt, ep.Open, ep.Body = true, al.StartsAt, al.StartsAt, now, id != 0, &al
	ep.Name, ep.Service = al.Name, al.Service
	s.change(ep)
	return ep
}

func (s *episodes) save(ctx context.Context, tx *store.Tx) error {
	if len(s.changed) == 0 {
		return nil
	}
	_, err := tx.ExecContext(ctx, `
		WITH given AS (
			SELECT DISTINCT ON (key, incident_id) * FROM json_populate_recordset(NULL::alerts, $1)
			ORDER BY key, incident_id, starts_at DESC),
		updated AS (
			UPDATE alerts a SET firing = g.firing, starts_at = g.starts_at, ends_at = g.ends_at, seen_at = g.seen_at
			FROM given g WHERE g.body IS NULL AND a.key = g.key AND a.incident_id = g.incident_id)
		INSERT INTO alerts
		SELECT * FROM given WHERE body IS NOT NULL
		ON CONFLICT (key, incident_id) DO UPDATE SET firing = excluded.firing, starts_at = excluded.starts_at,
			ends_at = excluded.ends_at, seen_at = excluded.seen_at, body = excluded.body`, store.JSON[[]*episode]{V: s.changed})
	if err != nil {
		return fmt.Errorf("store alerts: %w", err)
	}
	return nil
}

// A meaning is what a delivery says, given the latest episode of its key.
type meaning int

const (
	stale  meaning = iota // about an episode that is already over
	repeat                // still firing
	begins
	ends
)

// meaningOf orders deliveries that come twice or late. Replicas of a sender may
// disagree a little on the start, so episodes that overlap are one outage.
func meaningOf(al incident.Alert, last *episode) meaning {
	undated := al.StartsAt.IsZero()
	switch {
	case last == nil && al.Firing:
		return begins
	case last == nil:
		return ends
	case !al.Firing && undated && al.Source != plainSource && !al.EndsAt.IsZero() && al.EndsAt.Before(last.StartsAt):
		return stale // a plain alert's start may be Deputy's own time, which its end cannot be set against
	case !al.Firing && (undated || !al.StartsAt.Before(last.StartsAt) || al.EndsAt.After(last.StartsAt)):
		return ends
	case !al.Firing:
		return stale
	case last.Firing && !al.StartsAt.After(last.StartsAt):
		return repeat
	case !last.Firing && !undated && (!al.StartsAt.After(last.StartsAt) || al.StartsAt.Before(last.EndsAt)):
		return stale
	}
	return begins
}

// take applies one alert.
func (b *batch) take(ctx context.Context, al incident.Alert, omitted bool) error {
	// Postgres keeps microseconds, and a stored start must equal the same start sent again.
	al.StartsAt, al.EndsAt = al.StartsAt.Truncate(time.Microsecond), al.EndsAt.Truncate(time.Microsecond)
	last := b.episodes.latest[alertKey(al)]
	if handled, err := b.followPager(ctx, al, last); handled || err != nil {
		return err
	}
	// A matcher is usually added for an alert that has fired before. Only an incident that is still open goes on hearing it.
	if (last == nil || al.Firing && !last.Open) && b.agent.ignored(al) {
		return nil
	}
	switch meaningOf(al, last) {
	case begins:
		return b.begin(ctx, al, last)
	case repeat:
		return b.repeat(ctx, al, last)
	case ends:
		return b.end(ctx, al, last, omitted)
	}
	return nil
}

func (b *batch) repeat(ctx context.Context, al incident.Alert, last *episode) error {
	if last.Incident == 0 { // it was muted, and the mute may be over
		al.StartsAt = last.StartsAt
		return b.begin(ctx, al, last)
	}
	if b.Now.Sub(last.SeenAt) > time.Minute {
		last.SeenAt = b.Now
		b.episodes.change(last)
	}
	if last.Open {
		return nil
	}
	t, err := b.touch(ctx, last.Incident)
	if err != nil || t.inc.Open() {
		return err
	}
	// A person who closed it knew that it was firing, so it must not loop. But
	// an alert with no start may be tomorrow's, and a fix may not have held.
	since, undated := b.Now.Sub(t.inc.ResolvedAt), al.StartsAt.IsZero()
	long, fixed := since > b.agent.Intake.Reopen, t.inc.Outcome == incident.Recovered
	if undated && (long || fixed) {
		return b.begin(ctx, al, last)
	} else if long && fixed {
		if err := b.loadCandidates(ctx); err != nil || b.mutes[mute{al.Env, al.Name, al.Service}] {
			return err
		}
		last.Open = true
		t.reopen(al, fmt.Sprintf("%s is still firing %s after the fix passed verification.", al.Name, incident.Span(since)))
	}
	return nil
}

func (b *batch) end(ctx context.Context, al incident.Alert, last *episode, omitted bool) error {
	if last == nil { // remembered, so that its late firing opens nothing
		last = b.episodes.begin(al, 0, b.Now)
	}
	wasFiring := last.Firing
	last.end(al)
	b.episodes.change(last)
	if last.Incident == 0 || !wasFiring && !last.Open {
		return nil
	}
	t, err := b.touch(ctx, last.Incident)
	if err != nil {
		return err
	}
	if t.check, t.omitted = true, omitted; wasFiring {
		t.ended = append(t.ended, al)
	}
	return nil
}
