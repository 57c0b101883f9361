package agent

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// changeWindow is how far before an alert a change may still be its cause.
const changeWindow = 6 * time.Hour

func (a *Agent) storeChanges(ctx context.Context, tx *store.Tx, changes []incident.Change) error {
	for i := range changes {
		c := &changes[i]
		env := a.Environment(c.Env)
		c.Env, c.Service, c.At = env.Name, env.Service(c.Service), cmp.Or(c.At, tx.Now)
	}
	return insertChanges(ctx, tx, changes)
}

func insertChanges(ctx context.Context, tx *store.Tx, changes []incident.Change) error {
	if len(changes) == 0 {
		return nil
	}
	fresh, err := store.SelectJSON[incident.Change](ctx, tx, `
		INSERT INTO changes
		SELECT c->>'env', c->>'service', c->>'id', (c->>'at')::timestamptz, c FROM json_array_elements($1) c
		ON CONFLICT DO NOTHING RETURNING body`, store.JSON[[]incident.Change]{V: changes})
	for _, c := range fresh {
		tx.Record(incident.Event{Kind: incident.EventChange, Text: fmt.Sprintf("%s in %s changed: %s", c.Service, c.Env, c.Summary)}, c)
	}
	return err
}

// recordedChanges returns the changes that were posted to Deputy since a time, newest first.
func recordedChanges(ctx context.Context, q sqlx.QueryerContext, env string, since time.Time) ([]incident.Change, error) {
	return store.SelectJSON[incident.Change](ctx, q, `SELECT body FROM changes WHERE env = $1 AND at >= $2 ORDER BY at DESC LIMIT 2000`, env, since)
}

// changedAgain reports whether a recorded change is no longer the latest of its key. A change to except, if given, does not count.
func changedAgain(ctx context.Context, q sqlx.QueryerContext, env, service, id, except string) (again bool, err error) {
	err = sqlx.GetContext(ctx, q, &again, `
		SELECT EXISTS (
			SELECT FROM changes old JOIN changes new USING (env, service)
			WHERE env = $1 AND service = $2 AND old.id = $3 AND new.at > old.at AND new.body->>'key' = old.body->>'key'
				AND ($4 = '' OR new.body->>'new' IS DISTINCT FROM $4))`, env, service, id, except)
	return again, err
}
