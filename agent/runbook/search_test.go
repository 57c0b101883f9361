package runbook

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/agent/model"
	"deputy/agent/model/qwen"
	"deputy/internal/localdb"
	"deputy/internal/redact"
	"deputy/internal/rig"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/qwentest"
	"deputy/internal/store"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLibrary(t testing.TB) *store.Store { return pgtest.Store(t, pgtest.URL(t), new(store.Clock)) }

func put(t testing.TB, db *store.Store, name, content string) {
	t.Helper()
	book, err := Parse(t.Context(), name, []byte(content), nil)
	must(t, err)
	indexed, err := Index(t.Context(), db.DB, book)
	must(t, err)
	must(t, db.Tx(t.Context(), func(tx *store.Tx) error { return Put(t.Context(), tx, indexed, Entry{}) }))
}

func names(t testing.TB, db *store.Store, text string, near func() Vector) (found []string) {
	t.Helper()
	results, err := Search(t.Context(), db.DB, text, 5, near)
	must(t, err)
	for _, r := range results {
		found = append(found, r.Name)
	}
	return found
}

func accuracy(t *testing.T, db *store.Store, path string) (first, topFive float64) {
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	var asked float64
	for decoder := json.NewDecoder(file); decoder.More(); asked++ {
		var q struct{ Question, Runbook string }
		must(t, decoder.Decode(&q))
		found := names(t, db, q.Question, nil)
		rank := slices.Index(found, q.Runbook)
		if rank >= 0 {
			topFive++
		}
		if rank == 0 {
			first++
		} else {
			t.Logf("%s is at place %d of %v", q.Runbook, rank+1, found)
		}
	}
	return first / asked, topFive / asked
}

func TestSearchAccuracy(t *testing.T) {
	folder, db := os.DirFS(rig.Shared(t, "data", "runbooks", "books")), newLibrary(t)
	files, err := Files(folder)
	must(t, err)
	for _, f := range files {
		data, err := f.Read()
		must(t, err)
		put(t, db, f.Name, string(data))
	}
	first, topFive := accuracy(t, db, rig.Shared(t, "data", "runbooks", "questions.jsonl"))
	if t.Logf("first %.2f, top five %.2f", first, topFive); first < 0.85 || topFive < 0.97 {
		t.Error("want 0.85 and 0.97")
	}
}

func TestSearchFindsTheSectionAndForgetsWhatWasReplaced(t *testing.T) {
	db := newLibrary(t)
	put(t, db, "DiskFull.md", "# Disk\n\nIt fills.\n\n## Mitigation\n\nRotate the journals.")
	put(t, db, "cache.md", "缓存击穿 happens when keys expire")
	found, err := Search(t.Context(), db.DB, "rotating journal'); --", 5, nil)
	if must(t, err); len(found) != 1 || found[0].Section != "Mitigation" || found[0].Match != 1 {
		t.Fatalf("found %+v", found)
	}
	put(t, db, "DiskFull.md", "Add a volume.")
	for text, want := range map[string]string{"journals": "", "the": "", "?": "", "disk": "DiskFull.md", "DISKFULL": "DiskFull.md", "disk full": "DiskFull.md", "缓存": "cache.md"} {
		if got := strings.Join(names(t, db, text, nil), " "); got != want {
			t.Errorf("%q finds %q, want %q", text, got, want)
		}
	}
	for _, link := range []string{"https://wiki.example.com/ops/diskfull/", "https://example.com/Disk%20Full.md?raw=1", "https://example.com/all.md#alert-name-diskfull"} {
		if got, err := Selected(t.Context(), db.DB, Keys(Linked(link)...)); err != nil || !slices.Equal(got, []string{"DiskFull.md"}) {
			t.Errorf("%s selects %v, %v", link, got, err)
		}
	}
}

func TestALinkTellsNamesakesApartByTheirFolders(t *testing.T) {
	db := newLibrary(t)
	for _, name := range []string{"cart/latency.md", "search/latency.md", "DiskFull/README.md", "QueueLag/README.md"} {
		put(t, db, name, "Look at the graphs.")
	}
	for link, want := range map[string]string{"ops/search/latency": "search/latency.md", "blob/main/QueueLag/README.md": "QueueLag/README.md",
		"queuelag/": "QueueLag/README.md", "QueueLag/index.html": "QueueLag/README.md", "Other/README.md": ""} {
		got, err := Selected(t.Context(), db.DB, Keys(Linked("https://example.com/"+link)...))
		if must(t, err); append(got, "")[0] != want {
			t.Errorf("%s selects %v", link, got)
		}
	}
}

func embedder(t testing.TB, dimensions int) model.Embedder {
	server := qwentest.New(t, qwentest.Options{})
	config, _ := model.Config{BaseURL: server.URL, Name: server.Model, APIKey: redact.Secret(server.Key),
		Embedding: model.Embedding{Name: "text-embedding-v4", Dimensions: dimensions}}.Resolve(func(string) string { return "" })
	client, err := qwen.New(config)
	must(t, err)
	return client.Embedder()
}

func withPgvector(t testing.TB) *store.Store {
	dir, err := os.MkdirTemp("", "deputy-pgvector")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	server, err := localdb.Open(t.Context(), localdb.Options{Dir: dir, Scratch: true, Bin: strings.TrimSuffix(rig.Program(t, "pgvector", "initdb"), "/initdb")})
	must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	db := pgtest.Store(t, server.URL("postgres"), new(store.Clock))
	if !offersPgvector(t, db) {
		rig.Skip(t, "this Postgres has no pgvector")
	}
	return db
}

func offersPgvector(t testing.TB, db *store.Store) (ok bool) {
	must(t, db.DB.Get(&ok, `SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector')`))
	return ok
}

func TestVectorsJoinTheSearchAndFollowTheModel(t *testing.T) {
	db := withPgvector(t)
	for i := range 25 { // more than one batch
		put(t, db, fmt.Sprintf("book%d.md", i), fmt.Sprintf("subject%d matter%d", i, i))
	}
	for _, dimensions := range []int{512, 2048} {
		e := embedder(t, dimensions)
		if ok, _ := Embedded(t.Context(), db.DB, e.Name()); ok {
			t.Fatal("another model's vectors count")
		}
		must(t, Embed(t.Context(), db.DB, e))
		// No word of the query is in book7, so only its vector can find it.
		found := names(t, db, "subject3", func() Vector { return Vector{e.Name(), qwentest.Vector("subject7 matter7", dimensions)} })
		if len(found) < 2 || !slices.Contains(found[:2], "book3.md") || !slices.Contains(found[:2], "book7.md") {
			t.Errorf("with %d dimensions, found %v", dimensions, found)
		}
	}
}

func TestWithoutPgvectorSearchGoesByWords(t *testing.T) {
	db := newLibrary(t)
	if offersPgvector(t, db) {
		t.Skip("this Postgres has pgvector")
	}
	put(t, db, "disk.md", "The disk is full.")
	e := embedder(t, 64)
	err := Embed(t.Context(), db.DB, e)
	if ok, _ := Embedded(t.Context(), db.DB, e.Name()); err != ErrNoPgvector || ok || len(names(t, db, "disk", func() Vector { return Vector{} })) != 1 { //nolint:errorlint // it is not wrapped
		t.Errorf("embedding gave %v", err)
	}
}

// BenchmarkSearch searches 10,000 sections whose words are as unevenly common as a language's.
func BenchmarkSearch(b *testing.B) {
	for name, open := range map[string]func(testing.TB) *store.Store{"words": newLibrary, "pgvector": withPgvector} {
		b.Run(name, func(b *testing.B) {
			db, zipf := open(b), rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 10, 20_000)
			words := func(n int) (text string) {
				for range n {
					text += fmt.Sprintf("%03x ", zipf.Uint64()*2654435761%65521)
				}
				return text
			}
			for i := range 2000 {
				content := "# " + words(4)
				for range 5 {
					content += "\n## " + words(1) + "\n" + words(50)
				}
				put(b, db, fmt.Sprintf("%d.md", i), content)
			}
			var near func() Vector
			if name == "pgvector" {
				e := embedder(b, 1024)
				must(b, Embed(b.Context(), db.DB, e))
				near = func() Vector { return Vector{e.Name(), qwentest.Vector(words(12), 1024)} }
			}
			db.DB.MustExec(`VACUUM ANALYZE`)
			var took []time.Duration
			for b.Loop() {
				start := time.Now()
				names(b, db, words(12), near)
				took = append(took, time.Since(start))
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)*95/100].Seconds()*1000, "p95-ms")
		})
	}
}
