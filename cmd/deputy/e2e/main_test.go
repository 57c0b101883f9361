// Package e2e tests the built binary against real Postgres, Prometheus and
// Alertmanager, and strict fakes of what cannot run here.
package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"deputy/fixtures/shop"
	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/discordtest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/slacktest"
)

func TestMain(m *testing.M) { deputytest.Main(m) }

const token = "webhook-token-for-tests"

var platforms = map[string]func(testing.TB, chattest.Transport) chattest.Platform{
	"slack":   func(t testing.TB, via chattest.Transport) chattest.Platform { return slacktest.New(t, via) },
	"discord": func(t testing.TB, via chattest.Transport) chattest.Platform { return discordtest.New(t, via) },
}

// A site is a Deputy with its chats and a shop. Dana owns everything, and Ray responds.
type site struct {
	*deputytest.Install
	*deputytest.Replica
	t     testing.TB
	addr  string
	env   []string // for the binary
	chats []chattest.Platform
	shop  *shop.Shop
	ops   *httptest.Server
	// onAction, if set, stands in front of the shop's actions.
	onAction atomic.Pointer[http.HandlerFunc]
}

func newSite(t testing.TB, chats ...chattest.Platform) *site {
	scenario, err := shop.Load("bad-deploy")
	if err != nil {
		t.Fatal(err)
	}
	s := &site{t: t, addr: rig.FreeAddr(t), chats: chats, shop: shop.New(scenario, 1, time.Now)}
	mux := http.NewServeMux()
	mux.Handle("/metrics", s.shop.Exposition())
	mux.HandleFunc("/ops/", func(w http.ResponseWriter, r *http.Request) {
		if hook := s.onAction.Load(); hook != nil {
			(*hook)(w, r)
		} else {
			s.shop.ServeHTTP(w, r)
		}
	})
	s.ops = httptest.NewServer(mux)
	t.Cleanup(s.ops.Close)
	return s
}

func (s *site) services() string {
	return fmt.Sprintf(`
services:
  storefront: {depends_on: [checkout]}
  checkout:
    depends_on: [payments, inventory]
    actions:
      rollback: {http: {url: "%[1]s/ops/checkout/rollback"}}
      restart: {http: {url: "%[1]s/ops/checkout/restart"}}
`, s.ops.URL)
}

// start configures and runs Deputy. Without a database_url in the configuration, it gets the tests' Postgres.
func (s *site) start(config string) *site {
	if !strings.Contains(config, "database_url") {
		config += "\ndatabase_url: " + pgtest.EmptyURL(s.t)
	}
	config += fmt.Sprintf("\nwebhooks: {alertmanager: {token: %[1]s}, uptime_kuma: {token: %[1]s}, alert: {token: %[1]s}, change: {token: %[1]s}, pagerduty: {secrets: [%[1]s]}}\n", token)
	for _, c := range s.chats {
		config += c.Config()
	}
	s.Install = deputytest.New(s.t, config)
	s.Env = append(s.Env, s.env...)
	s.serve()
	for name, role := range map[string]string{"dana": "owner", "ray": "responder"} {
		args := []string{"people", "add", name}
		for _, c := range s.chats {
			u := c.User(name)
			args = append(args, "--"+c.Name(), strings.TrimPrefix(u.Workspace+"/"+u.ID, "/"))
		}
		s.Run(args...)
		s.Run("roles", "grant", name, role)
	}
	return s
}

func (s *site) serve() {
	s.Replica = s.Serve(s.addr)
	for _, c := range s.chats {
		c.Core().SetBot(s.URL)
	}
}

func (s *site) post(route, body string) {
	s.t.Helper()
	if status, answer := s.Request(http.MethodPost, "/webhooks/"+route, token, body); status/100 != 2 {
		s.t.Fatalf("%s answered %d: %s", route, status, answer)
	}
}

func webhookRequest(ctx context.Context, url, body string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	return req
}

func connect(t testing.TB, url string) *sqlx.DB {
	db := sqlx.MustOpen("postgres", url)
	t.Cleanup(func() { db.Close() })
	return db
}

func count(t testing.TB, db *sqlx.DB, query string, args ...any) (n int) {
	t.Helper()
	if err := db.Get(&n, query, args...); err != nil {
		t.Fatal(err)
	}
	return n
}

// await waits for a message that holds each text.
func await(c chattest.Platform, texts ...string) chattest.Message {
	c.Core().T.Helper()
	return c.Core().Await(strings.Join(texts, " and "), func(m chattest.Message) bool { return holds(m.Text, texts...) })
}

func awaitButton(c chattest.Platform, label string) chattest.Message {
	c.Core().T.Helper()
	return c.Core().Await("the button "+label, func(m chattest.Message) bool { return m.Has(label) })
}

func holds(text string, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

func want(t testing.TB, text string, parts ...string) {
	t.Helper()
	if !holds(text, parts...) {
		t.Fatalf("want %q in:\n%s", parts, text)
	}
}

func headlines(c chattest.Platform) (n int) {
	for _, m := range c.Core().Messages() {
		if m.Thread == "" {
			n++
		}
	}
	return n
}

// reconfigure replaces some text in the configuration.
func (s *site) reconfigure(old, with string) {
	text, err := os.ReadFile(filepath.Join(s.Dir, "deputy.yaml"))
	if err != nil || !strings.Contains(string(text), old) {
		s.t.Fatalf("no %q in the configuration (%v)", old, err)
	}
	s.Write("deputy.yaml", strings.Replace(string(text), old, with, 1))
}
