package agent

import (
	"context"
	"strings"

	"deputy/internal/audit"
	"deputy/internal/incident"
	"deputy/policy"
)

// An EventFilter selects events. Its zero fields select all.
type EventFilter struct {
	Incident incident.ID
	Kind     incident.EventKind
	Actor    string
	// Before is the last id of the previous page.
	Before int64
	Limit  int
}

const eventMatches = `($1::bigint = 0 OR incident_id = $1) AND ($2 = '' OR kind = $2) AND ($3 = '' OR actor <> '' AND lower(actor) = lower($3))`

// PageSize is how many rows a list holds when it is asked for limit.
func PageSize(limit int) int {
	if limit <= 0 || limit > 500 {
		return 50
	}
	return limit
}

func (f EventFilter) args(cursor int64) []any {
	return []any{f.Incident, clean(strings.ToLower(strings.TrimSpace(string(f.Kind))), 100), clean(strings.TrimSpace(f.Actor), 100), cursor, PageSize(f.Limit)}
}

// Events pages through the log, newest first, for anyone who has a role.
func (a *Agent) Events(ctx context.Context, actor policy.Actor, f EventFilter) ([]incident.Event, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, err
	}
	events := []incident.Event{}
	err := a.DB.DB.SelectContext(ctx, &events, `
		SELECT * FROM events WHERE `+eventMatches+` AND ($4::bigint = 0 OR id < $4) ORDER BY id DESC LIMIT $5`, f.args(f.Before)...)
	return events, err
}

// A SealedEvent is an event and its place in the audit chain.
type SealedEvent struct {
	Position int64 `json:"position" db:"position"`
	incident.Event
}

// EventsAfter returns what was sealed after a position, and the position to go on from. Unlike
// ids, positions appear in order, so a reader that follows them misses nothing.
func (a *Agent) EventsAfter(ctx context.Context, actor policy.Actor, f EventFilter, after int64) (events []SealedEvent, next int64, err error) {
	head, err := a.AuditHead(ctx, actor)
	if err != nil || head.Position <= after {
		return nil, after, err
	}
	next = min(head.Position, after+10_000) // bounds the work of a filter that matches little
	err = a.DB.DB.SelectContext(ctx, &events, `
		SELECT position, events.* FROM chain JOIN events ON id = event_id
		WHERE `+eventMatches+` AND position > $4 AND position <= $6 ORDER BY position LIMIT $5`, append(f.args(after), next)...)
	if len(events) == PageSize(f.Limit) {
		next = events[len(events)-1].Position
	}
	return events, next, err
}

// AuditHead returns the head of the audit chain, for anyone who has a role.
func (a *Agent) AuditHead(ctx context.Context, actor policy.Actor) (audit.Head, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return audit.Head{}, err
	}
	return audit.Latest(ctx, a.DB.DB)
}

// VerifyAudit checks the whole log, and heads that were kept elsewhere. It reads every event, so it is for admins.
func (a *Agent) VerifyAudit(ctx context.Context, actor policy.Actor, heads ...string) (audit.Report, error) {
	if p, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return audit.Report{}, err
	} else if !p.Holds(policy.Admin, "", "") {
		return audit.Report{}, policy.Refuse(ctx, a.DB.DB, "Only an admin can verify the audit log.")
	}
	var kept []audit.Head
	for _, text := range heads {
		if strings.TrimSpace(text) == "" {
			continue
		}
		head, err := audit.ParseHead(text)
		if err != nil {
			return audit.Report{}, err
		}
		kept = append(kept, head)
	}
	return audit.Verify(ctx, a.DB, kept...)
}
