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
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/webtest"
	"deputy/policy"
)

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
			pgtest.AddHistory(s.DB.DB, n)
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
