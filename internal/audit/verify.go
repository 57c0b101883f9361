package audit

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"deputy/internal/store"
)

// maxFaults bounds what one report lists.
const maxFaults = 100

// A Report is what Verify found. The log is intact if it has no faults.
type Report struct {
	Intact   bool     `json:"intact"`
	Sealed   int64    `json:"sealed" doc:"Events in the chain"`
	Unsealed int64    `json:"unsealed" doc:"Events that wait to be sealed; they were checked against their digests"`
	Head     string   `json:"head"`
	Faults   []string `json:"faults" doc:"The first hundred"`
	Unlisted int      `json:"unlisted,omitempty" doc:"Further faults"`
}

func (r *Report) fault(format string, a ...any) {
	if len(r.Faults) == maxFaults {
		r.Unlisted++
		return
	}
	r.Faults = append(r.Faults, fmt.Sprintf(format, a...))
}

// Verify names each event that was changed, deleted or inserted, and each kept head that the chain no longer has.
func Verify(ctx context.Context, db *store.Store, kept ...Head) (Report, error) {
	r := Report{Faults: []string{}}
	err := db.Read(ctx, func(tx *store.Tx) error {
		// Every table is read whole. On stale statistics, as after a restore, Postgres would read one again for each row of another.
		if _, err := tx.ExecContext(ctx, `SET LOCAL enable_nestloop = off`); err != nil {
			return err
		}
		if err := r.walk(ctx, tx, slices.Clone(kept)); err != nil {
			return err
		}
		return r.checkRest(ctx, tx)
	})
	r.Intact = err == nil && len(r.Faults) == 0
	return r, err
}

// walk judges each link against the stored one before it, so one edit makes one fault.
func (r *Report) walk(ctx context.Context, tx *store.Tx, kept []Head) error {
	rows, err := tx.QueryContext(ctx, `
		SELECT position, event_id, hash, CASE WHEN id IS NOT NULL THEN `+store.EventDigest+` END
		FROM chain LEFT JOIN events ON id = event_id ORDER BY position`)
	if err != nil {
		return err
	}
	defer rows.Close()
	var previous Head
	for rows.Next() {
		var (
			head   Head
			event  int64
			digest []byte
		)
		if err := rows.Scan(&head.Position, &event, &head.Hash, &digest); err != nil {
			return err
		}
		switch {
		case head.Position != previous.Position+1:
			r.fault("What came just before event %d was deleted: the chain lacks links %d to %d.", event, previous.Position+1, head.Position-1)
		case digest == nil:
			r.fault("Event %d was deleted.", event)
		case !bytes.Equal(head.Hash, link(previous.Hash, digest)):
			r.fault("Event %d was changed.", event)
		}
		kept = slices.DeleteFunc(kept, func(k Head) bool { return k.Position == head.Position && bytes.HasPrefix(head.Hash, k.Hash) })
		previous = head
		r.Sealed++
	}
	for _, k := range kept {
		if k.Position > previous.Position {
			r.fault("The head %s is past the chain's end, at link %d: the log was cut short, or restored from a backup.", k, previous.Position)
		} else {
			r.fault("The head %s is not in the chain: it was rewritten at or before that link.", k)
		}
	}
	r.Head = previous.String()
	return rows.Err()
}

func (r *Report) checkRest(ctx context.Context, tx *store.Tx) error {
	rows, err := tx.QueryContext(ctx, `
		SELECT event_id, CASE WHEN id IS NULL THEN 'deleted' WHEN digest <> `+store.EventDigest+` THEN 'changed' ELSE '' END
		FROM unsealed LEFT JOIN events ON id = event_id
		UNION ALL
		SELECT id, 'inserted, and not by Deputy' FROM events
		WHERE NOT EXISTS (SELECT FROM chain WHERE event_id = id) AND NOT EXISTS (SELECT FROM unsealed WHERE event_id = id)
		ORDER BY 1`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var event int64
		var fate string
		if err := rows.Scan(&event, &fate); err != nil {
			return err
		}
		if fate == "" {
			r.Unsealed++
		} else {
			r.fault("Event %d was %s.", event, fate)
		}
	}
	return rows.Err()
}
