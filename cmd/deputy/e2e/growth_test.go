package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/store"
)

// BenchmarkGrowth times commands and webhooks with 10,000 stored incidents, 100 services and 1,000 alerts
// in a group, and then with ten times as many of each. It lists those that grew most first.
func BenchmarkGrowth(b *testing.B) {
	var usual, large map[string]time.Duration
	b.Run("usual", func(b *testing.B) { usual = timeEverything(b, 1) })
	b.Run("tenfold", func(b *testing.B) { large = timeEverything(b, 10) })
	names := slices.Collect(maps.Keys(usual))
	growth := func(name string) float64 { return large[name].Seconds() / usual[name].Seconds() }
	slices.SortFunc(names, func(x, y string) int { return cmp.Compare(growth(y), growth(x)) })
	for _, name := range names {
		fmt.Printf("%-45s %8.1f ms %8.1f ms %5.1f times\n", name, usual[name].Seconds()*1000, large[name].Seconds()*1000, growth(name))
	}
}

func timeEverything(b *testing.B, scale int) map[string]time.Duration {
	c, f := platforms["slack"](b, chattest.Socket), newFleet(b, 100*scale)
	s := newSite(b, c)
	db := s.durable(f.services(1))
	s.Run("roles", "grant", "ray", "admin")
	s.post("alert", downAlert)
	awaitButton(c, "Approve")
	pgtest.AddHistory(db, 10_000*scale)
	db.MustExec(`INSERT INTO unsealed SELECT id, ` + store.EventDigest + ` FROM events WHERE incident_id > 1`)
	rig.Eventually(b, "the history to be sealed", func() bool { time.Sleep(time.Second); return count(b, db, `SELECT count(*) FROM unsealed`) == 0 })

	times := map[string]time.Duration{}
	timed := func(name string, do func()) {
		began := time.Now()
		do()
		times[name] = time.Since(began)
	}
	s.Stop()
	timed("deputy serve, until ready", s.serve)
	s.Write("runbook.md", "# Down\n\nRestart it.\n")
	for _, command := range []string{"people add kim", "roles list", "roles grant kim owner", "tokens create kim", "tokens list", "login kim",
		"runbooks add runbook.md", "runbooks search down", "lessons list", "replay 1", "replay 1 --rerun", "export 1 out", "audit verify", "backup dump"} {
		timed("deputy "+command, func() { s.Run(strings.Fields(command)...) })
	}
	timed("deputy doctor", func() { s.Try("doctor") })
	for _, command := range []string{"open", "open s1 is slow", "list", "list all", "status 1", "ask 1 why?", "propose 1", "take 1", "update 1 team hello",
		"postmortem 1", "mute 1 1h", "lessons", "roles", "whoami", "freeze", "unfreeze", "note 1 hello", "resolve 1 fixed"} {
		timed("/incident "+command, func() { c.Command(c.User("ray"), command).Reply() })
	}
	timed("one alert, to its diagnosis", func() {
		s.post("alert", `{"name":"Down","service":"s2"}`)
		await(c, "Diagnosis: s2")
	})
	for _, kind := range []string{"new", "repeated"} {
		timed("a group of "+kind+" alerts, correlated", func() {
			s.post("alertmanager", alertGroup(0, 1000*scale, oneService))
			drain(b, db)
		})
	}
	timed("an alert for every service, correlated", func() {
		s.post("alertmanager", alertGroup(100_000, f.size, func(n int) string { return fmt.Sprint("s", n%f.size) }))
		drain(b, db)
	})
	return times
}
