package agent

import (
	"context"
	"os"
	"slices"
	"time"

	"deputy/agent/runbook"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/policy"
)

// syncRunbooks brings the runbooks into step with the configured folder. What cannot be read keeps its last good version.
func (a *Agent) syncRunbooks(ctx context.Context, _ string) (time.Time, error) {
	again := a.DB.Now().Add(30 * time.Second)
	files, err := runbook.Files(os.DirFS(a.Runbooks.Dir))
	if err != nil {
		a.DB.Log.Error("cannot read runbooks.dir", "dir", a.Runbooks.Dir, "error", err)
		return again, nil
	}
	stored, err := runbook.List(ctx, a.DB.DB, "")
	if err != nil {
		return again, err
	}
	gone := map[string]string{}
	for _, e := range stored {
		if e.Synced {
			gone[e.Name] = e.Digest
		}
	}
	for _, file := range files {
		data, err := file.Read()
		name, digest := redact.Text(file.Name), runbook.Digest(data)
		if refused, _ := a.refusedBooks.Load(name); digest != gone[name] && refused != digest {
			if err == nil {
				_, err = a.addRunbook(ctx, policy.Operator, name, data, true)
			}
			if incident.CodeOf(err) != 0 {
				a.refusedBooks.Store(name, digest)
				a.DB.Log.Error("a runbook was left out", "file", file.Path, "error", err)
			} else if err != nil {
				return again, err
			}
		}
		delete(gone, name)
	}
	if len(gone) == 0 || slices.ContainsFunc(files, func(f runbook.File) bool { return f.Err != nil }) {
		return again, nil
	}
	return again, a.DB.Tx(ctx, func(tx *store.Tx) error {
		for name := range gone {
			if err := removeRunbook(ctx, tx, name, "Deputy"); err != nil {
				return err
			}
		}
		return nil
	})
}
