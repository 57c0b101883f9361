package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// Retention says how long bulky data is kept. By default nothing is deleted.
type Retention struct {
	// EvidenceDays is how long after an incident is resolved its evidence, series and log lines stay.
	EvidenceDays int `yaml:"evidence_days"`
}

const (
	prunedText = "This evidence was dropped, as retention.evidence_days asks."
	pruneBatch = 100
)

// prune empties old evidence. Its rows stay, so that an id is never cited for
// something else, and no event is touched, so the audit chain holds.
func (a *Agent) prune(ctx context.Context, _ string) (time.Time, error) {
	days := a.Retention.EvidenceDays
	if days == 0 {
		return time.Time{}, nil
	}
	var ids pq.Int64Array
	err := a.DB.Tx(ctx, func(tx *store.Tx) error {
		err := tx.GetContext(ctx, &ids, `
			WITH old AS (
				UPDATE incidents SET pruned_at = $1 WHERE id IN (
					SELECT id FROM incidents WHERE resolved_at < $2 AND resolved_at > coalesce(pruned_at, '-infinity')
					LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED)
				RETURNING id),
			emptied AS (
				UPDATE evidence SET body = body::jsonb || jsonb_build_object('text', $4::text) WHERE incident_id IN (SELECT id FROM old)),
			blinded AS (
				UPDATE looks SET observation = NULL, facts = facts::jsonb #- '{case,Context}' WHERE incident_id IN (SELECT id FROM old))
			SELECT array_agg(id ORDER BY id) FROM old`, tx.Now, tx.Now.AddDate(0, 0, -days), pruneBatch, prunedText)
		for _, id := range ids {
			tx.Record(incident.Event{Incident: incident.ID(id), Kind: incident.EventPruned,
				Text: fmt.Sprintf("Deputy dropped the evidence, which is kept for %d days.", days)}, nil)
		}
		return err
	})
	if len(ids) == pruneBatch {
		return a.DB.Now(), err
	}
	return a.DB.Now().Add(time.Hour), err
}
