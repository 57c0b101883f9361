package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// errRaced says that an incident changed between being chosen and being locked.
var errRaced = errors.New("an incident changed during correlation")

// lockAlerts serialises everything that moves alerts between incidents. Take it before any incident's lock.
func lockAlerts(ctx context.Context, tx *store.Tx) error {
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('deputy alerts'))`)
	return err
}

// batchBytes is the size past which a batch takes no further row.
const batchBytes = 1 << 20

// correlate empties the inbox into incidents, a batch to a transaction.
func (a *Agent) correlate(ctx context.Context, _ string) (time.Time, error) {
	limit := 500
	if store.Attempt(ctx) > 2 {
		limit = 1 // find the row that fails, so that it cannot hold up the rest
	}
	var more bool
	err := a.DB.Tx(ctx, func(tx *store.Tx) error {
		var bodies [][]byte
		err := tx.SelectContext(ctx, &bodies, `
			WITH oldest AS (
				SELECT id, sum(octet_length(body)) OVER (ORDER BY id) - octet_length(body) AS before
				FROM inbox WHERE state = 'ready' ORDER BY id LIMIT $1),
			taken AS (DELETE FROM inbox WHERE id IN (SELECT id FROM oldest WHERE before < $2) RETURNING id, body)
			SELECT body FROM taken ORDER BY id`, limit, batchBytes)
		if err != nil || len(bodies) == 0 {
			return err
		}
		joined := bytes.Join(bodies, nil)
		more = len(bodies) == limit || len(joined) >= batchBytes
		deliveries, err := decodeDeliveries(joined)
		if err != nil {
			return err
		}
		return a.fold(ctx, tx, deliveries)
	})
	switch {
	case err != nil && store.Attempt(ctx) > maxAttempts && ctx.Err() == nil:
		a.DB.Log.Error("a delivery cannot be correlated; it stays in the inbox until the next start", "error", err)
		_, err = a.DB.DB.ExecContext(ctx, `UPDATE inbox SET state = 'parked' WHERE id = (SELECT min(id) FROM inbox WHERE state = 'ready')`)
		return a.DB.Now(), err
	case errors.Is(err, errRaced):
		return a.DB.Now(), nil
	case more:
		return a.DB.Now(), err
	}
	return a.DB.Now().Add(time.Second), err
}

func decodeDeliveries(body []byte) ([]incident.Delivery, error) {
	var all []incident.Delivery
	for decoder := json.NewDecoder(bytes.NewReader(body)); decoder.More(); {
		var d incident.Delivery
		if err := decoder.Decode(&d); err != nil {
			return nil, fmt.Errorf("read the inbox: %w", err)
		}
		all = append(all, d)
	}
	return all, nil
}

// A batch is one transaction's view of the alerts and incidents that its deliveries touch.
type batch struct {
	*store.Tx
	agent    *Agent
	episodes episodes
	// candidates are the open and the lately resolved incidents, oldest first. They are read on first need.
	candidates []*candidate
	loaded     bool
	mutes      map[mute]bool
	touched    map[incident.ID]*touch
}

// A touch is what a batch did to one incident.
type touch struct {
	*edit
	joined, ended []incident.Alert
	// check says that it may have cleared; omitted, that the sender left alerts out, so nobody can tell.
	check, omitted bool
	fresh          bool
}

func (a *Agent) fold(ctx context.Context, tx *store.Tx, deliveries []incident.Delivery) error {
	if err := lockAlerts(ctx, tx); err != nil {
		return err
	}
	var keys []string
	var changes []incident.Change
	for _, d := range deliveries {
		changes = append(changes, d.Changes...)
		for i := range d.Alerts {
			a.identify(&d.Alerts[i])
			keys = append(keys, alertKey(d.Alerts[i]))
		}
	}
	if err := a.storeChanges(ctx, tx, changes); err != nil {
		return err
	}
	b := &batch{Tx: tx, agent: a, touched: map[incident.ID]*touch{}}
	if err := b.episodes.load(ctx, tx, keys); err != nil {
		return err
	}
	for _, d := range deliveries {
		tx.Trace = d.Trace
		for _, al := range d.Alerts {
			if err := b.take(ctx, al, d.Omitted > 0); err != nil {
				return err
			}
		}
		for _, t := range d.Tickets {
			if _, err := a.takeTicket(ctx, tx, t, policy.Person{}); err != nil {
				return err
			}
		}
	}
	if err := b.episodes.save(ctx, tx); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(b.touched)) {
		if err := b.touched[id].finish(ctx); err != nil {
			return err
		}
	}
	return nil
}

// touch locks an incident for the rest of the batch.
func (b *batch) touch(ctx context.Context, id incident.ID) (*touch, error) {
	if b.touched[id] == nil {
		e, err := b.agent.lock(ctx, b.Tx, id)
		if err != nil {
			return nil, err
		}
		b.touched[id] = &touch{edit: e}
	}
	return b.touched[id], nil
}

// stormBatch is how many alerts in one batch make a storm. Showing an incident
// reads all its alerts, so in a storm a mere change of their count can wait.
const stormBatch = 20

func (t *touch) finish(ctx context.Context) error {
	if !t.dirty && !t.check && len(t.joined) >= stormBatch {
		t.showAt = t.Now.Add(5 * time.Second)
	}
	if len(t.joined) > 0 {
		t.log(incident.EventAlerts, "Firing: %s.", describeAlerts(t.joined))
		if !t.fresh {
			t.enqueueAt(jobRelook, t.Now.Add(relookDelay))
		}
	}
	if len(t.ended) > 0 {
		t.log(incident.EventAlerts, "Cleared: %s.", describeAlerts(t.ended))
	}
	if t.omitted && len(t.ended) > 0 && t.inc.Open() {
		t.log(incident.EventNotice, "Alerts cleared, but the sender left some out, so Deputy cannot tell whether all did. Set max_alerts to 0 in Alertmanager.")
	} else if t.check && !t.omitted {
		if err := t.resolveIfClear(ctx); err != nil {
			return err
		}
	}
	return t.save(ctx)
}

func describeAlerts(alerts []incident.Alert) string {
	var names []string
	for _, al := range alerts[:min(len(alerts), 50)] {
		names = append(names, strings.TrimSuffix(incident.Shorten(al.Name, 80)+" on "+al.Service, " on "))
	}
	text := strings.Join(distinct(names, 3), ", ")
	if len(alerts) > 1 {
		text += fmt.Sprintf(" (%d alerts)", len(alerts))
	}
	return text
}
