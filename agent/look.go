package agent

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/klauspost/compress/s2"

	"deputy/agent/diagnose"
	"deputy/internal/incident"
	"deputy/internal/store"
)

// A Look is one sweep of the sources, and the diagnosis that now stands on it.
type Look struct {
	Number    int                `json:"number"`
	At        time.Time          `json:"at"`
	Diagnosis incident.Diagnosis `json:"diagnosis"`
	// Changes are the recent ones to the services involved, newest first.
	Changes []incident.Change `json:"changes,omitempty"`
	// Revising says that the model has yet to answer.
	Revising bool   `json:"revising,omitempty"`
	Feedback string `json:"feedback,omitempty" enum:"right,wrong,"`
}

// Facts are everything that a look's diagnosis was drawn from.
type Facts struct {
	Case diagnose.Case `json:"case"`
	// Changes are those worth showing.
	Changes []incident.Change `json:"changes"`
	// Withheld says, by service, why an action that could apply is not on offer.
	Withheld map[string][]string `json:"withheld"`
}

type fullLook struct {
	Look
	Facts Facts `json:"facts"`
}

// lastLook returns an incident's latest look, or nil.
func lastLook(ctx context.Context, q sqlx.QueryerContext, id incident.ID) (*fullLook, error) {
	found, err := store.SelectJSON[*fullLook](ctx, q, `
		SELECT to_json(l) FROM (SELECT number, at, diagnosis, revising, feedback, facts FROM looks
			WHERE incident_id = $1 ORDER BY number DESC LIMIT 1) l`, id)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// keepObservation stores what the sources said, for charts, replay and export.
// It is gob because JSON has no NaN.
func (e *edit) keepObservation(ctx context.Context, look int, seen incident.Observation) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(seen); err != nil {
		return err
	}
	_, err := e.ExecContext(ctx, `UPDATE looks SET observation = $3 WHERE incident_id = $1 AND number = $2`,
		e.inc.ID, look, s2.Encode(nil, encoded.Bytes()))
	return err
}

// observation returns what the sources said at a look. It is empty once retention has dropped it.
func (a *Agent) observation(ctx context.Context, id incident.ID, look int) (seen incident.Observation, err error) {
	var packed []byte
	if err := a.DB.DB.GetContext(ctx, &packed, `SELECT observation FROM looks WHERE incident_id = $1 AND number = $2`, id, look); err != nil || packed == nil {
		return seen, err
	}
	encoded, err := s2.Decode(nil, packed)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&seen)
	}
	if err != nil {
		return seen, fmt.Errorf("read the observation of %s: %w", id, err)
	}
	return seen, nil
}
