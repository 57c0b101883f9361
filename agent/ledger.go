package agent

import (
	"context"
	"slices"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/tools"
)

// A ledger stores one incident's evidence.
type ledger struct {
	agent *Agent
	id    incident.ID
}

// Record masks, numbers and stores evidence. What is already there keeps its id.
func (l ledger) Record(ctx context.Context, items ...incident.Evidence) (stored []incident.Evidence, err error) {
	if len(items) == 0 {
		return nil, nil
	}
	err = l.agent.DB.Tx(ctx, func(tx *store.Tx) error {
		e, err := l.agent.lock(ctx, tx, l.id)
		if err == nil {
			stored, err = e.addEvidence(ctx, items...)
		}
		return err
	})
	return stored, err
}

// Evidence returns all of the incident's, in order.
func (l ledger) Evidence(ctx context.Context) ([]incident.Evidence, error) {
	return store.SelectJSON[incident.Evidence](ctx, l.agent.DB.DB, selectEvidence, l.id)
}

const selectEvidence = `SELECT body FROM evidence WHERE incident_id = $1 ORDER BY id`

func (e *edit) addEvidence(ctx context.Context, items ...incident.Evidence) ([]incident.Evidence, error) {
	all, err := store.SelectJSON[incident.Evidence](ctx, e, selectEvidence, e.inc.ID)
	if err != nil {
		return nil, err
	}
	before, stored := len(all), make([]incident.Evidence, len(items))
	for n, item := range items {
		item.Text, item.Query, item.Service = clean(item.Text, tools.MaxText), clean(item.Query, 4000), redact.Text(item.Service)
		i := slices.IndexFunc(all, func(old incident.Evidence) bool {
			return old.Tool == item.Tool && old.Service == item.Service && old.Text == item.Text && old.Query == item.Query
		})
		if i < 0 {
			i, item.ID, item.At = len(all), incident.EvidenceID(len(all)+1), e.Now
			all = append(all, item)
			// The text is left out of the log, so that retention can drop it.
			e.Record(incident.Event{Incident: e.inc.ID, Kind: incident.EventEvidence, Text: item.ID.String() + " from " + item.Tool + " " + item.Service},
				incident.Evidence{ID: item.ID, Tool: item.Tool, Service: item.Service, At: item.At, Failed: item.Failed, Origin: item.Origin})
		}
		stored[n] = all[i]
	}
	if len(all) > before {
		_, err = e.ExecContext(ctx, `INSERT INTO evidence SELECT $1, (e->>'id')::int, e FROM json_array_elements($2) e`,
			e.inc.ID, store.JSON[[]incident.Evidence]{V: all[before:]})
	}
	return stored, err
}
