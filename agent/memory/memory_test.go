package memory

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"deputy/internal/rig/pgtest"
	"deputy/internal/store"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// crowd stores lessons of 50 services, with four triggers each. One in ten is a person's.
func crowd(t testing.TB, n int) *store.Store {
	db := pgtest.Store(t, pgtest.URL(t), new(store.Clock))
	db.DB.MustExec(`
		INSERT INTO lessons (env, incident_id, position, service, trigger, signs, cause, action, fix, held, correction, author, at)
		SELECT 'production', CASE WHEN n / 200 % 10 = 9 THEN 0 ELSE n END, 0, 's' || n % 50, 't' || n / 50 % 4,
			ARRAY['alert ' || n / 200 % 7, 'errors rose', 'log ' || n / 200], repeat('cause ', 20), 'a', 'a', true, '', '', now()
		FROM generate_series(1, $1) n`, n)
	db.DB.MustExec(`ANALYZE lessons`)
	return db
}

func TestOnlyTheSimilarAreRecalledHoweverOld(t *testing.T) {
	db := crowd(t, 50_000)
	same := Signature{"s1", "t0", []string{"alert 0", "errors rose", "log 0"}}
	for i, c := range []struct {
		Cue
		want int
	}{
		{Cue{Env: "production", Signature: same}, 1},
		{Cue{Env: "production", Signature: same, Incident: 1}, 0},
		{Cue{Env: "staging", Signature: same}, 0},
		{Cue{Env: "production", Signature: Signature{"s1", "other", same.Signs}}, 0},
		{Cue{Env: "production", Signature: Signature{"s1", "t0", []string{"errors rose", "memory rose"}}}, 0},
		{Cue{Env: "production"}, 0},
	} {
		if found, err := Recall(t.Context(), db.DB, c.Cue); err != nil || len(found) != c.want {
			t.Errorf("cue %d recalled %+v, %v", i, found, err)
		}
	}
}

func BenchmarkRecall(b *testing.B) {
	db := crowd(b, 100_000)
	var took []time.Duration
	for i := 0; b.Loop(); i++ {
		start, service := time.Now(), fmt.Sprint("s", i%50)
		found, err := Recall(b.Context(), db.DB, Cue{Env: "production", Services: []string{service}, Stems: []string{"alert 1", "errors rose"},
			Signature: Signature{service, "t1", []string{"alert 1", "errors rose", "log 1"}}})
		if err != nil || len(found) == 0 {
			b.Fatal(found, err)
		}
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)*95/100].Seconds()*1000, "p95-ms")
}
