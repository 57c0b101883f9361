package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jmoiron/sqlx"

	"deputy/internal/incident"
	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/qwentest"
	"deputy/migrations"
)

const downAlert = `{"name":"Down","service":"s0"}`

// A trap holds up the transactions that log a kind of event.
type trap struct {
	t    *testing.T
	db   *sqlx.DB
	held map[incident.EventKind]*sqlx.Tx
}

func newTrap(t *testing.T, db *sqlx.DB, kinds ...incident.EventKind) trap {
	db.MustExec(`
		CREATE FUNCTION trap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(7, hashtext(NEW.kind)); RETURN NEW; END $$;
		CREATE TRIGGER trap BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION trap()`)
	tr := trap{t, db, map[incident.EventKind]*sqlx.Tx{}}
	for _, kind := range kinds {
		tx := db.MustBegin()
		t.Cleanup(func() { _ = tx.Rollback() })
		tx.MustExec(`SELECT pg_advisory_xact_lock(7, hashtext($1))`, kind)
		tr.held[kind] = tx
	}
	return tr
}

// spring waits for a step to be caught, runs fault, lets the step go, and ends every lease.
func (tr trap) spring(kind incident.EventKind, fault func()) {
	rig.Eventually(tr.t, fmt.Sprint("a step to log ", kind), func() bool {
		return count(tr.t, tr.db, `
			SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()
			WHERE NOT granted AND classid = 7 AND objid = hashtext($1)::oid`, kind) > 0
	})
	fault()
	_ = tr.held[kind].Rollback()
	tr.db.MustExec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'replica'`)
	tr.db.MustExec(`UPDATE work SET lease_until = lease_until - interval '1 hour', dispatched_at = NULL`)
}

func fleetSite(t *testing.T, url, config string) (*site, chattest.Platform, *fleet) {
	c, f := platforms["slack"](t, chattest.HTTP), newFleet(t, 1)
	if url != "" {
		url += "&application_name=replica"
	}
	return newSite(t, c).start("database_url: " + url + "\nverify: {hold: 1s}\n" + config + f.services(1)), c, f
}

func wantRestarts(t *testing.T, f *fleet, want int) {
	t.Helper()
	if n := len(f.restarted("s0")); n != want {
		t.Fatalf("%d restarts, want %d", n, want)
	}
}

func TestEveryIncidentEndsOrReachesAPerson(t *testing.T) {
	t.Parallel()
	t.Run("a crash in each step", func(t *testing.T) {
		t.Parallel()
		url, model := pgtest.EmptyURL(t), qwentest.New(t, qwentest.Options{})
		s, c, f := fleetSite(t, url, modelConfig(model))
		before := []incident.EventKind{incident.EventOpened, incident.EventEvidence, incident.EventDiagnosed, incident.EventModelCall}
		after := []incident.EventKind{incident.EventAction, incident.EventResolved}
		tr := newTrap(t, connect(t, url), append(before, after...)...)
		crashAt := func(kinds []incident.EventKind) {
			for _, kind := range kinds {
				tr.spring(kind, s.Kill)
				s.serve()
			}
		}
		s.post("alert", downAlert)
		crashAt(before)
		await(c, "by "+model.Model)
		c.Click(c.User("dana"), awaitButton(c, "Approve"), "Approve")
		crashAt(after)
		await(c, "INC-", "Recovered: After")
		if wantRestarts(t, f, 1); len(threads(c)) != 1 {
			t.Errorf("threads: %v", threads(c))
		}
	})
	t.Run("a step that always crashes", func(t *testing.T) {
		t.Parallel()
		url := pgtest.EmptyURL(t)
		s, c, _ := fleetSite(t, url, "")
		connect(t, url).MustExec(`CREATE TRIGGER broken BEFORE INSERT ON looks EXECUTE FUNCTION refuse_change()`)
		s.post("alert", downAlert)
		await(c, "Needs a person", "keeps failing")
	})
	t.Run("a migration with a proposal pending", func(t *testing.T) {
		t.Parallel()
		url, oldURL := pgtest.EmptyURL(t), pgtest.EmptyURL(t)
		s, c, f := fleetSite(t, url, "")
		s.post("alert", downAlert)
		card := awaitButton(c, "Approve")
		s.Stop()
		from, old := connect(t, url), connect(t, oldURL)
		if err := migrations.UpTo(t.Context(), old.DB, 6); err != nil { // the first schema that holds a whole incident
			t.Fatal(err)
		}
		for _, table := range []string{"people", "identities", "roles", "incidents", "alerts", "evidence", "looks", "proposals", "messages"} {
			var rows string
			if err := from.Get(&rows, `SELECT json_agg(t) FROM `+table+` t`); err != nil {
				t.Fatal(table, err)
			}
			old.MustExec(fmt.Sprintf(`INSERT INTO %[1]s OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_recordset(NULL::%[1]s, $1)`, table), rows)
		}
		s.reconfigure(url, oldURL)
		s.serve()
		c.Click(c.User("dana"), card, "Approve")
		await(c, "INC-1: ", "Recovered")
		wantRestarts(t, f, 1)
	})
}

func TestAPausedReplicaCannotOverwriteItsSuccessor(t *testing.T) {
	t.Parallel()
	url := pgtest.EmptyURL(t)
	s, c, f := fleetSite(t, url, "")
	db, paused := connect(t, url), s.Replica
	tr := newTrap(t, db, incident.EventDiagnosed)
	s.post("alert", downAlert)
	await(c, "INC-1: ")
	tr.spring(incident.EventDiagnosed, func() { _ = paused.Process.Signal(syscall.SIGSTOP) })
	c.Core().SetBot(s.Serve("").URL)
	c.Click(c.User("dana"), awaitButton(c, "Approve"), "Approve")
	await(c, "INC-1: ", "Recovered")

	_ = paused.Process.Signal(syscall.SIGCONT)
	rig.Eventually(t, "the paused replica to give its job up", func() bool { return holds(paused.Log(), `"job":"investigate"`) })
	paused.Stop()
	if looks, proposals := count(t, db, `SELECT count(*) FROM looks`), count(t, db, `SELECT count(*) FROM proposals`); looks != 1 || proposals != 1 {
		t.Errorf("%d looks and %d proposals", looks, proposals)
	}
	wantRestarts(t, f, 1)
	await(c, "INC-1: ", "Recovered")
}

func TestABackupRestoresWholeAndFrozen(t *testing.T) {
	t.Parallel()
	s, c, f := fleetSite(t, "", "")
	s.Run("roles", "grant", "ray", "admin")
	s.post("alert", downAlert)
	card := awaitButton(c, "Approve")
	s.Run("backup", "monday.dump")
	if info, err := os.Stat(filepath.Join(s.Dir, "monday.dump")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
	refused := func(why string, args ...string) {
		t.Helper()
		_, said, _ := s.Try(args...)
		want(t, said, why)
	}
	refused("replaces nothing", "backup", "monday.dump")
	refused("not empty", "restore", "monday.dump")
	s.Stop()

	s.reconfigure("database_url: ", "database_url: "+pgtest.EmptyURL(t))
	refused("valid archive", "restore", "deputy.yaml")
	want(t, s.Run("restore", "monday.dump"), "frozen")
	s.Run("audit", "verify")
	s.serve()
	want(t, c.Click(c.User("dana"), card, "Approve").Reply().Text, "restored from a backup")
	wantRestarts(t, f, 0)
	c.Command(c.User("ray"), "unfreeze")
	c.Click(c.User("dana"), card, "Approve")
	await(c, "INC-1: ", "Recovered")
}
