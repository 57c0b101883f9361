package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/tools"
)

// A keeper serves one call of a configured tool.
type keeper struct {
	db    *store.Store
	scope tools.Scope
}

// kept gives each of the environment's own tools a keeper for the incident that calls it.
func (a *Agent) kept(list []tools.Tool) []tools.Tool {
	list = slices.Clone(list)
	for i, tool := range list {
		list[i].Run = func(ctx context.Context, scope tools.Scope, args json.RawMessage) (tools.Result, error) {
			scope.Keeper = keeper{a.DB, scope}
			return tool.Run(ctx, scope, args)
		}
	}
	return list
}

func (k keeper) Reveal(ctx context.Context, placeholder string) (string, error) {
	var values pq.StringArray
	err := k.db.DB.GetContext(ctx, &values, `SELECT ARRAY(SELECT value FROM clear_values WHERE incident_id = $1 AND placeholder = $2)`, k.scope.Incident, placeholder)
	if err == nil && len(values) == 0 {
		err = incident.Forbidden("%s is masked, and is nothing from this open ticket that a lookup takes.", placeholder)
	}
	return cmp.Or(values...), err
}

func (k keeper) Audit(ctx context.Context, query string) error {
	return k.db.Record(ctx, incident.Event{Incident: k.scope.Incident, Kind: incident.EventQuery, Actor: k.scope.Caller,
		Text: fmt.Sprintf("%s asked the database of %s: %s", cmp.Or(k.scope.Caller, "Deputy"), k.scope.Env, clean(query, 8000))}, nil)
}

// vetTools stops a start with a tool that holds more power than a read needs.
func (a *Agent) vetTools(ctx context.Context) error {
	for _, env := range a.Environments {
		for _, tool := range env.Tools {
			if tool.Vet == nil {
				continue
			}
			if err := tool.Vet(ctx); incident.CodeOf(err) == incident.CodeForbidden {
				return fmt.Errorf("%s in %s: %w", tool.Name, env.Name, err)
			} else if err != nil {
				a.DB.Log.Warn("a tool cannot be reached; it is checked again at each use", "tool", tool.Name, "env", env.Name, "error", err)
			}
		}
	}
	return nil
}
