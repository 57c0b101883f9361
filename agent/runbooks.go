package agent

import (
	"context"
	"fmt"
	"io/fs"
	"strings"

	"deputy/agent/runbook"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/policy"
)

// An Added says what came of one file.
type Added struct {
	runbook.Entry
	Replaced bool `json:"replaced"`
	// Error says why a folder's file was left out.
	Error string `json:"error,omitempty"`
}

// mayKeepRunbooks lets an owner keep the runbooks. Checks choose what is read and
// proposed, and close tickets, so like the configuration they are an admin's.
func mayKeepRunbooks(ctx context.Context, tx *store.Tx, p policy.Person, checks bool) error {
	switch {
	case p.Holds(policy.Admin, "", ""):
		return nil
	case checks:
		return policy.Refuse(ctx, tx, "A runbook that carries checks needs the admin role.")
	case !p.Holds(policy.Owner, "", ""):
		return policy.Refuse(ctx, tx, "Runbooks serve every environment, so changing one needs the admin role, or the owner role with no limit.")
	}
	return nil
}

// AddRunbook stores a Markdown, text or PDF file in place of any with its name.
func (a *Agent) AddRunbook(ctx context.Context, actor policy.Actor, name string, data []byte) (Added, error) {
	return a.addRunbook(ctx, actor, strings.TrimSpace(name), data, false)
}

func (a *Agent) addRunbook(ctx context.Context, actor policy.Actor, name string, data []byte, synced bool) (added Added, err error) {
	const what = "add a runbook"
	// Parsing is the costly part, so it comes after a first look at the role.
	if err := policy.Act(ctx, a.DB, actor, 0, what, func(tx *store.Tx, p policy.Person) error { return mayKeepRunbooks(ctx, tx, p, false) }); err != nil {
		return added, err
	}
	book, err := runbook.Parse(ctx, redact.Text(name), data, a.ReadPDF)
	if err != nil {
		return added, err
	}
	indexed, err := runbook.Index(ctx, a.DB.DB, book)
	if err != nil {
		return added, err
	}
	err = policy.Act(ctx, a.DB, actor, 0, what, func(tx *store.Tx, p policy.Person) error {
		old, err := runbook.Lock(ctx, tx, book.Name)
		if err != nil {
			return err
		}
		if err := mayKeepRunbooks(ctx, tx, p, book.Checks != nil || old.Checks); err != nil {
			return err
		}
		added = Added{Replaced: old.Name != "", Entry: runbook.Entry{Name: book.Name, Title: book.Title, Sections: len(book.Sections),
			Checks: book.Checks != nil, Synced: synced, Digest: runbook.Digest(data), AddedBy: p.Name, AddedAt: tx.Now}}
		if old.Digest == added.Digest && (old.Synced || !synced) {
			added.Entry = old
			return nil
		} else if err := a.notInFolder(old); err != nil && !synced {
			return err
		}
		tx.Record(incident.Event{Kind: incident.EventRunbook, Actor: p.Name, Text: p.Name + " added the runbook " + book.Name + "."}, added)
		if a.Embedder != nil {
			tx.Enqueue(store.Job{Kind: jobEmbed})
		}
		return runbook.Put(ctx, tx, indexed, added.Entry)
	})
	return added, err
}

func (a *Agent) notInFolder(e runbook.Entry) error {
	if e.Synced && a.Runbooks.Dir != "" {
		return incident.Conflict("%s comes from the folder that runbooks.dir names. Change it there.", e.Name)
	}
	return nil
}

// AddRunbooks adds a folder's runbooks. One that cannot be read is reported, and the rest go in.
func (a *Agent) AddRunbooks(ctx context.Context, actor policy.Actor, folder fs.FS) ([]Added, error) {
	files, err := runbook.Files(folder)
	if err != nil {
		return nil, err
	}
	return a.AddRunbookFiles(ctx, actor, files)
}

// AddRunbookFiles is AddRunbooks for files that are already listed.
func (a *Agent) AddRunbookFiles(ctx context.Context, actor policy.Actor, files []runbook.File) ([]Added, error) {
	all := make([]Added, len(files))
	for i, file := range files {
		data, err := file.Read()
		if err == nil {
			all[i], err = a.AddRunbook(ctx, actor, file.Name, data)
		}
		if incident.CodeOf(err) != 0 {
			all[i] = Added{Entry: runbook.Entry{Name: file.Name}, Error: err.Error()}
		} else if err != nil {
			return all[:i], fmt.Errorf("%s: %w", file.Path, err)
		}
	}
	return all, nil
}

// RemoveRunbook deletes a runbook by its name.
func (a *Agent) RemoveRunbook(ctx context.Context, actor policy.Actor, name string) error {
	name = clean(strings.TrimSpace(name), 500)
	return policy.Act(ctx, a.DB, actor, 0, "remove a runbook", func(tx *store.Tx, p policy.Person) error {
		old, err := runbook.Lock(ctx, tx, name)
		if err != nil {
			return err
		}
		if err := mayKeepRunbooks(ctx, tx, p, old.Checks); err != nil {
			return err
		} else if old.Name == "" {
			return incident.NotFound("There is no runbook named %q. A name includes its ending, such as .md.", name)
		} else if err := a.notInFolder(old); err != nil {
			return err
		}
		return removeRunbook(ctx, tx, name, p.Name)
	})
}

func removeRunbook(ctx context.Context, tx *store.Tx, name, by string) error {
	tx.Record(incident.Event{Kind: incident.EventRunbook, Actor: by, Text: by + " removed the runbook " + name + "."}, nil)
	return runbook.Remove(ctx, tx, name)
}

// ListRunbooks lists the runbooks by name, for anyone who has a role.
func (a *Agent) ListRunbooks(ctx context.Context, actor policy.Actor) ([]runbook.Entry, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, err
	}
	return runbook.List(ctx, a.DB.DB, "")
}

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
