package agent

import (
	"context"

	"deputy/agent/runbook"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// RunbookPage lists the runbooks whose names follow after, for anyone who has a role.
func (a *Agent) RunbookPage(ctx context.Context, actor policy.Actor, after string, limit int) ([]runbook.Entry, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, err
	}
	return runbook.Page(ctx, a.DB.DB, clean(after, 500), PageSize(limit))
}

// A Runbook is a stored one, with its text.
type Runbook struct {
	runbook.Entry
	Content []runbook.Section `json:"content"`
}

// Runbook reads one, for anyone who has a role.
func (a *Agent) Runbook(ctx context.Context, actor policy.Actor, name string) (r Runbook, err error) {
	name = clean(name, 500)
	err = a.DB.Read(ctx, func(tx *store.Tx) error {
		if _, err := policy.Member(ctx, tx, actor); err != nil {
			return err
		}
		found, err := runbook.List(ctx, tx, name)
		if err != nil {
			return err
		} else if len(found) == 0 || name == "" {
			return incident.NotFound("There is no runbook named %q.", name)
		}
		r.Entry = found[0]
		r.Content, err = runbook.Sections(ctx, tx, name)
		return err
	})
	return r, err
}
