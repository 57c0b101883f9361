package server_test

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/agent"
	"deputy/bot/server"
	"deputy/bot/web"
	"deputy/fixtures/runbooks"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/webtest"
	"deputy/policy"
)

// history copies INC-1, whose rollback is pending, until there are :n incidents and ten events for each. One in 200 is
// still open. The rare values are only in the oldest rows, which is the worst place for a list that starts at the newest.
const history = `
	INSERT INTO people (name) SELECT 'person' || g FROM generate_series(1, 200) g;
	INSERT INTO roles SELECT id, 'owner', '', 'service' || id FROM people WHERE name LIKE 'person%';
	INSERT INTO incidents (env, kind, title, text, services, severity, state, outcome, started_at, opened_at, alerted_at, resolved_at)
		SELECT CASE WHEN g < 9 THEN 'staging' ELSE env END, CASE WHEN g < 9 THEN 'ticket' ELSE kind END, title, text,
			ARRAY[CASE WHEN g < 9 THEN 'rare' ELSE 'service' || g % 200 END, 'storefront'], CASE WHEN g < 9 THEN 'info' WHEN g % 2 = 0 THEN severity ELSE 'warning' END,
			CASE WHEN g % 200 = 0 THEN state ELSE 'resolved' END, CASE WHEN g % 200 <> 0 THEN 'recovered' ELSE '' END, t, t, t,
			CASE WHEN g % 200 <> 0 THEN t + interval '9 min' END
		FROM incidents, generate_series(2, :n) g, LATERAL (SELECT now() - (:n - g) * interval '10 min' AS t) t ORDER BY g;
	INSERT INTO alerts (key, incident_id, name, service, firing, starts_at, ends_at, seen_at, body)
		SELECT key || g, g, name, service, firing, starts_at, ends_at, seen_at, body FROM alerts, generate_series(2, :n) g;
	INSERT INTO looks (incident_id, number, at, facts, diagnosis, revising, feedback, observation)
		SELECT g, number, at, facts, diagnosis, false, 'right', CASE WHEN g = :n THEN observation END FROM looks, generate_series(2, :n) g;
	INSERT INTO evidence (incident_id, id, body) SELECT g, id, body FROM generate_series(2, :n) g, evidence;
	INSERT INTO proposals (id, incident_id, public, terms, requested_by, created_at, expires_at, state, state_at)
		SELECT 'p' || g, g, public, terms, 0, created_at, expires_at, CASE WHEN g % 200 = 0 THEN state ELSE 'expired' END, state_at
		FROM proposals, generate_series(2, :n) g;
	INSERT INTO model_calls (incident_id, at, input_tokens, output_tokens, cost) SELECT id, opened_at, 1500, 200, 0.001 FROM incidents, generate_series(1, 2);
	INSERT INTO lessons (env, incident_id, position, service, trigger, signs, cause, action, fix, held, correction, author, at)
		SELECT env, id, 0, services[1], 'deploy', '{errors}', title, 'rollback', 'rollback', true, '', '', opened_at FROM incidents WHERE id > 1;
	INSERT INTO events (incident_id, at, kind, actor, text, data)
		SELECT g, at, CASE WHEN g < 9 THEN 'freeze' ELSE kind END, CASE WHEN g < 9 THEN 'ada' WHEN kind = 'proposed' THEN 'person' || g % 200 ELSE '' END, text, '{}'
		FROM generate_series(2, :n) g, (SELECT * FROM events WHERE incident_id = 1 ORDER BY id DESC LIMIT 10) e ORDER BY g, id`

// Each is a path, or an MCP tool and its arguments. LAST is the newest incident.
var reads = []string{
	"/", "/?days=90", "/incidents", "/incidents?state=open", "/incidents?severity=info", "/incidents?service=rare", "/incidents/LAST", "/incidents/LAST/chart.svg",
	"/approvals", "/runbooks", "/runbooks?q=errors+after+a+deploy", "/runbooks/queue-lag.md", "/lessons", "/lessons?service=rare",
	"/audit", "/audit?kind=freeze", "/audit?actor=ada", "/audit?incident=5", "/people", "/status", "/evaluation", "/api/docs", "/metrics",

	"/api/incidents", "/api/incidents?before=500", "/api/incidents?state=open", "/api/incidents?state=verifying", "/api/incidents?state=resolved",
	"/api/incidents?env=staging", "/api/incidents?kind=ticket", "/api/incidents?service=rare", "/api/incidents?service=storefront",
	"/api/incidents?service=service8&severity=warning", "/api/incidents?service=storefront&severity=info", "/api/incidents?severity=critical&kind=ticket",
	"/api/incidents/LAST", "/api/incidents/LAST/evidence", "/api/incidents/LAST/replay", "/api/incidents/LAST/postmortem", "/api/incidents/LAST/actions",
	"/api/proposals", "/api/proposals/pLAST", "/api/events", "/api/events?kind=freeze", "/api/events?kind=evidence&actor=person7", "/api/events?incident=5&kind=freeze",
	"/api/audit", "/api/lessons", "/api/lessons?env=staging", "/api/lessons?incident=5", "/api/runbooks", "/api/people", "/api/stats", "/api/stats?days=3650", "/api/status", "/api/tools",

	`list_incidents {}`, `list_incidents {"service":"rare"}`, `get_incident {"incident":LAST}`,
}

// arguments are for the registry's tools that want more than a service.
var arguments = map[string]string{
	"search_knowledge":      `{"text":"errors after a deploy"}`,
	"policy_check":          `{"service":"checkout","action":"restart","incident":LAST}`,
	"remediation_simulator": `{"service":"checkout","action":"restart","incident":LAST}`,
}

// BenchmarkReads times every list, page and MCP tool over HTTP, one request at a time. Use -benchtime 100x.
func BenchmarkReads(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			s := webtest.Serve(bottest.New(b), server.Config{API: web.Config{RateLimit: 1e6}})
			s.Hire("dana", policy.Grant{Role: policy.Admin})
			s.Break()
			_, err := s.Agent.AddRunbooks(b.Context(), policy.Operator, runbooks.Files)
			s.Must(err)
			dana, token := s.SignIn("dana"), s.Token("dana", false)
			s.Stop() // the copies are to be read, and not worked on
			for _, statements := range []string{strings.ReplaceAll(history, ":n", fmt.Sprint(n)), "VACUUM ANALYZE"} {
				_, err = s.DB.DB.Exec(statements)
				s.Must(err)
			}
			all := slices.Clone(reads)
			for _, tool := range webtest.Decode[agent.Manifest](s.Call(token, "GET /api/manifest", "")).Tools {
				all = append(all, tool.Name+" "+cmp.Or(arguments[tool.Name], `{"service":"checkout","incident":LAST}`))
			}
			for _, name := range all {
				read := strings.ReplaceAll(name, "LAST", fmt.Sprint(n))
				b.Run(strings.ReplaceAll(name, "/", "|"), func(b *testing.B) {
					var times []time.Duration
					for b.Loop() {
						began := time.Now()
						if tool, args, ok := strings.Cut(read, " "); ok {
							callTool(s, token, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, args)).Want(http.StatusOK, "structuredContent")
						} else if strings.HasPrefix(read, "/api/") {
							s.Call(token, "GET "+read, "").Want(http.StatusOK)
						} else {
							dana.Get(read).Want(http.StatusOK)
						}
						times = append(times, time.Since(began))
					}
					slices.Sort(times)
					b.ReportMetric(times[(len(times)*95+99)/100-1].Seconds()*1000, "ms-p95")
				})
			}
		})
	}
}
