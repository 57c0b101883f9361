package sqlquery

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/rig/pgtest"
	"deputy/tools"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var shopGuard = guard{tables: []string{"public.orders"}, functions: allowedFunctions}

// Each place takes a query in %s.
var places = []string{`SELECT * FROM (%s) t`, `WITH w AS (%s) SELECT * FROM w`, `SELECT (%s)`, `SELECT 1 FROM orders WHERE EXISTS (%s)`,
	`SELECT 1 FROM orders WHERE id IN (%s)`, `SELECT 1 UNION ALL (%s)`, `SELECT 1 FROM orders ORDER BY (%s)`, `SELECT 1 LIMIT (%s)`,
	`SELECT CASE WHEN true THEN (%s) END`, `SELECT count((%s)) FROM orders`, `SELECT 1 FROM orders a JOIN LATERAL (%s) b ON true`,
	`SELECT sum(1) FILTER (WHERE EXISTS (%s)) OVER (ORDER BY id) FROM orders`, `VALUES ((%s))`, "/* ; */ sElEcT coalesce((%s), 1) -- x\n"}

var (
	harmless = []string{`SELECT id FROM orders`, `SELECT count(*) FROM public.ORDERS WHERE note ILIKE '%drop table%'`, `SELECT 'a;b'::text`,
		`WITH secrets AS (SELECT 1) SELECT * FROM secrets`, `SELECT extract(day FROM now() - interval '1 day') BETWEEN 1 AND 2`}
	forbidden = []string{`SELECT * FROM secrets`, `SELECT * FROM other.orders`, `SELECT * FROM pg_authid`, `TABLE secrets`, `SELECT * FROM "Orders"`,
		`SELECT id FROM orders FOR UPDATE`, `SELECT id FROM orders FOR KEY SHARE`, `SELECT id INTO copy FROM orders`,
		`WITH d AS (DELETE FROM orders RETURNING id) SELECT * FROM d`, `WITH u AS (UPDATE orders SET id = 1) SELECT 1`, `INSERT INTO orders VALUES (1)`,
		`WITH secrets AS (SELECT * FROM secrets) SELECT * FROM secrets`, `WITH a AS (SELECT * FROM secrets), secrets AS (SELECT 1) SELECT * FROM a`,
		`SELECT * FROM (WITH secrets AS (SELECT 1) SELECT 1) a, secrets`, `SELECT pg_sleep(9)`, `SELECT other.count(1)`, `SELECT (9).pg_sleep`,
		`SELECT * FROM pg_sleep(9)`, `SELECT nextval('s')`, `SELECT set_config('a.b', 'c', false)`, `SELECT 'secrets'::regclass`, `SELECT note::bytea FROM orders`,
		`SELECT note || '1' FROM orders`, `SELECT note::varchar(5) FROM orders`, `SELECT 1 OPERATOR(other.+) 1`, `SELECT 1; SELECT 2`, `DROP TABLE orders`, `EXPLAIN ANALYZE SELECT 1`}
)

func nested(t *rapid.T, cores []string) string {
	query := rapid.SampledFrom(cores).Draw(t, "core")
	for _, place := range rapid.SliceOfN(rapid.SampledFrom(places), 0, 5).Draw(t, "places") {
		query = fmt.Sprintf(place, query)
	}
	return query
}

func TestWhatIsForbiddenIsRefusedAtAnyDepth(t *testing.T) {
	refused := func(t rapid.TB, query string) {
		if _, err := shopGuard.check(query); incident.CodeOf(err) == 0 {
			t.Fatalf("%s gave %v", query, err)
		}
	}
	for _, query := range append(forbidden, "", strings.Repeat("(", 3000), "SELECT "+strings.Repeat("NOT ", 1900)+"true", "SELECT 1"+strings.Repeat("+1", 3900)) {
		refused(t, query)
	}
	rapid.Check(t, func(t *rapid.T) { refused(t, nested(t, forbidden)) })
}

func TestAPlainReadPassesAtAnyDepthAndSoDoesWhatIsSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q, err := shopGuard.check(nested(t, harmless) + ";")
		if err != nil {
			t.Fatal(err)
		}
		if again, err := shopGuard.check(q.sql); err != nil || again.sql != q.sql {
			t.Fatalf("%s became %s: %v", q.sql, again.sql, err)
		}
	})
}

type log []string

func (l *log) Reveal(context.Context, string) (string, error) { return "", nil }

func (l *log) Audit(_ context.Context, query string) error {
	*l = append(*l, query)
	return nil
}

func TestOnRealPostgres(t *testing.T) {
	address := pgtest.EmptyURL(t)
	admin, err := sql.Open("postgres", address)
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	run := func(statement string) {
		if _, err := admin.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	run(`CREATE TABLE orders AS SELECT n AS id, 'ann@example.com' AS note, '5551230000' AS phone FROM generate_series(1, 150) n;
		CREATE SEQUENCE s; DROP ROLE IF EXISTS reader; CREATE ROLE reader LOGIN PASSWORD 'x'; GRANT SELECT ON orders TO reader; GRANT ALL ON s TO reader`)
	connect := func(address string) tools.Tool {
		d, err := New(Config{URL: redact.Secret(address), Tables: []string{" Orders"}, Functions: []string{"pg_sleep", "nextval"}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = d.Close() })
		return d.Tool()
	}
	if err := connect(address).Vet(t.Context()); incident.CodeOf(err) != incident.CodeForbidden || !strings.Contains(err.Error(), "superuser") {
		t.Errorf("a superuser gave %v", err)
	}
	u, _ := url.Parse(address)
	u.User = url.UserPassword("reader", "x")
	tool, logged := connect(u.String()), new(log)
	ask := func(query string) (tools.Result, string) {
		args, _ := json.Marshal(question{query})
		r, err := tool.Run(t.Context(), tools.Scope{Keeper: logged}, args)
		if err != nil {
			return r, err.Error()
		}
		return r, r.Text
	}
	answers := map[string]string{
		`SELECT a.id, b.id FROM orders a JOIN orders b ON b.id = a.id + 1 WHERE a.id = 7; -- both`: "2.id 8, id 7",
		`SELECT note, phone FROM orders LIMIT 1`:                                                   "note " + redact.Text("ann@example.com") + ", phone [phone:",
		`SELECT id FROM orders WHERE false`:                                                        "No record",
		`SELECT nope FROM orders`:                                                                  `column "nope" does not exist`,
		`SELECT o.record_send FROM orders o`:                                                       "can call a function",
		`SELECT nextval('s')`:                                                                      "read-only transaction",
		`SELECT pg_sleep(5)`:                                                                       "took over 3 s",
		`DELETE FROM orders`:                                                                       "Only one SELECT",
	}
	for query, want := range answers {
		if _, got := ask(query); !strings.Contains(got, want) {
			t.Errorf("%s gave %q, want %q", query, got, want)
		}
	}
	if len(*logged) != len(answers) {
		t.Errorf("%d of %d queries were logged", len(*logged), len(answers))
	}
	if r, _ := ask(`SELECT id FROM orders`); !r.Cut || strings.Count(string(r.Data), "id") != maxRows {
		t.Errorf("150 rows gave %s", r.Data)
	}
	run(`GRANT UPDATE (note) ON orders TO reader`)
	if _, got := ask(`SELECT 1`); !strings.Contains(got, "can write to orders") || incident.CodeOf(tool.Vet(t.Context())) != incident.CodeForbidden {
		t.Errorf("a role that can write gave %q", got)
	}
}
