package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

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

// mayShelve lets an owner keep the runbooks. Checks choose what is read and
// proposed, and close tickets, so like the configuration they are an admin's.
func mayShelve(ctx context.Context, tx *store.Tx, p policy.Person, checks bool) error {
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
	if err := policy.Act(ctx, a.DB, actor, 0, what, func(tx *store.Tx, p policy.Person) error { return mayShelve(ctx, tx, p, false) }); err != nil {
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
		if err := mayShelve(ctx, tx, p, book.Checks != nil || old.Checks); err != nil {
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
		if err := mayShelve(ctx, tx, p, old.Checks); err != nil {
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

// SearchRunbooks returns the best runbooks first, for anyone who has a role. The limit defaults to 10, and is 100 at most.
func (a *Agent) SearchRunbooks(ctx context.Context, actor policy.Actor, text string, limit int) ([]runbook.Result, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, err
	}
	text, err := checkText("search", text)
	if err != nil {
		return nil, err
	}
	if limit <= 0 {
		limit = 10
	}
	return runbook.Search(ctx, a.DB.DB, text, min(limit, 100), a.embedQuery(ctx, text, nil))
}

// embedPatience is how long a search waits for the embedding model before it goes by words alone.
const embedPatience = 3 * time.Second

// embedQuery starts to embed a text. The function that it returns waits for the vector, until enough is closed.
func (a *Agent) embedQuery(ctx context.Context, text string, enough <-chan struct{}) func() runbook.Vector {
	if a.Embedder == nil {
		return nil
	}
	made := make(chan runbook.Vector, 1)
	go func() {
		defer close(made)
		ctx, cancel := context.WithTimeout(ctx, embedPatience)
		defer cancel()
		if useful, _ := runbook.Embedded(ctx, a.DB.DB, a.Embedder.Name()); !useful {
			return
		}
		if vectors, err := a.Embedder.Embed(ctx, []string{text}); err == nil {
			made <- runbook.Vector{Model: a.Embedder.Name(), Values: vectors[0]}
		} else if !errors.Is(ctx.Err(), context.Canceled) {
			a.DB.Log.Warn("runbooks were searched by words alone", "error", err)
		}
	}()
	return func() runbook.Vector {
		select {
		case v := <-made:
			return v
		case <-enough:
		}
		if len(made) > 0 {
			return <-made
		}
		return runbook.Vector{}
	}
}

// EmbedRunbooks gives a vector to each section that lacks one. A running Deputy does this by itself.
func (a *Agent) EmbedRunbooks(ctx context.Context) error {
	if a.Embedder == nil {
		return nil
	}
	return runbook.Embed(ctx, a.DB.DB, a.Embedder)
}

// keepEmbedded never fails: a dead model is tried again in time, and search works without it.
func (a *Agent) keepEmbedded(ctx context.Context, _ string) (time.Time, error) {
	if err := a.EmbedRunbooks(ctx); errors.Is(err, runbook.ErrNoPgvector) {
		a.DB.Log.Info("runbooks are searched by words alone", "reason", err)
		return a.DB.Now().Add(24 * time.Hour), nil
	} else if err != nil && ctx.Err() == nil {
		a.DB.Log.Warn("cannot embed the runbooks", "error", err)
	}
	return a.DB.Now().Add(5 * time.Minute), nil
}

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
