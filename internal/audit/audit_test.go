package audit_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"deputy/internal/audit"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/rig/pgtest"
	"deputy/internal/store"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// logged returns a database with five sealed events and a sixth that waits, and the head.
func logged(t *testing.T) (*store.Store, audit.Head) {
	db := pgtest.Store(t, pgtest.URL(t), new(store.Clock))
	var head audit.Head
	for i := range 6 {
		var err error
		head, err = audit.Seal(t.Context(), db)
		must(t, err)
		must(t, db.Record(t.Context(), incident.Event{Kind: incident.EventNote, Actor: "dana", Text: fmt.Sprint("nöte ", i)}, i))
	}
	kept, err := audit.ParseHead(" " + strings.ToUpper(redact.Text(head.String())) + "\n") // masking must leave it alone
	must(t, err)
	return db, kept
}

func TestTheEventLogIsAppendOnlyAndAnEditShows(t *testing.T) {
	for edit, want := range map[string]string{
		`SELECT`: "",
		`UPDATE events SET text = 'x' WHERE id = 3`:                                "Event 3 was changed.",
		`UPDATE events SET actor = 'danan', text = 'öte 2' WHERE id = 3`:           "Event 3 was changed.",
		`UPDATE events SET at = at + interval '1 microsecond' WHERE id = 1`:        "Event 1 was changed.",
		`UPDATE events SET data = '9' WHERE id = 5`:                                "Event 5 was changed.",
		`UPDATE events SET incident_id = 9 WHERE id = 6`:                           "Event 6 was changed.",
		`DELETE FROM events WHERE id = 2`:                                          "Event 2 was deleted.",
		`DELETE FROM events WHERE id = 6`:                                          "Event 6 was deleted.",
		`DELETE FROM events WHERE id = 2; DELETE FROM chain WHERE event_id = 2`:    "What came just before event 3 was deleted",
		`DELETE FROM events WHERE id = 5; DELETE FROM chain WHERE event_id = 5`:    "The head 5-",
		`INSERT INTO events VALUES (DEFAULT, 0, now(), 'decided', 'x', 'y', '{}')`: "Event 7 was inserted",
	} {
		db, head := logged(t)
		if _, err := db.DB.Exec(edit); err == nil && (edit[0] == 'U' || edit[0] == 'D') {
			t.Fatalf("%s was allowed", edit)
		}
		_, err := db.DB.Exec(`ALTER TABLE events DISABLE TRIGGER append_only; ALTER TABLE chain DISABLE TRIGGER append_only`)
		must(t, err)
		if edit[0] != 'I' {
			_, err = db.DB.Exec(edit)
			must(t, err)
		}
		// Sealing afterwards must not launder the edit.
		for range 2 {
			r, err := audit.Verify(t.Context(), db, head)
			must(t, err)
			if r.Intact != (want == "") || want != "" && (len(r.Faults) != 1 || !strings.Contains(r.Faults[0], want)) {
				t.Errorf("%s: %+v, want %q", edit, r, want)
			}
			_, err = audit.Seal(t.Context(), db)
			must(t, err)
		}
		db.Close()
	}
}

func TestOnlyAKeptHeadShowsARewrittenChain(t *testing.T) {
	db, head := logged(t)
	_, err := db.DB.Exec(`
		ALTER TABLE events DISABLE TRIGGER append_only; ALTER TABLE chain DISABLE TRIGGER append_only;
		UPDATE events SET actor = 'ray' WHERE id = 2; TRUNCATE chain, unsealed;
		INSERT INTO unsealed SELECT id, ` + store.EventDigest + ` FROM events`)
	must(t, err)
	_, err = audit.Seal(t.Context(), db)
	must(t, err)
	alone, err := audit.Verify(t.Context(), db)
	must(t, err)
	checked, err := audit.Verify(t.Context(), db, head)
	must(t, err)
	if !alone.Intact || checked.Intact || !strings.Contains(checked.Faults[0], "rewritten") {
		t.Fatalf("alone: %+v; with the head: %+v", alone, checked)
	}
}

func TestWritersAndSealersRace(t *testing.T) {
	db := pgtest.Store(t, pgtest.URL(t), new(store.Clock))
	var wg sync.WaitGroup
	for worker := range 8 {
		wg.Go(func() {
			for range 25 {
				err := db.Record(t.Context(), incident.Event{Kind: incident.EventNote}, nil)
				if err == nil && worker < 3 {
					_, err = audit.Seal(t.Context(), db)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	_, err := audit.Seal(t.Context(), db)
	must(t, err)
	if r, err := audit.Verify(t.Context(), db); err != nil || !r.Intact || r.Sealed != 200 {
		t.Fatalf("%+v, %v", r, err)
	}
}
