// Package console is Deputy in a browser. Pages are rendered on the server and
// work without scripts; one small script keeps them fresh. Diagnoses and
// proposals are chat's own cards, and their buttons go the way of chat's.
package console

//go:generate go tool templ generate

import (
	"embed"
	"net/http"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/web"
)

//go:embed static
var static embed.FS

// Options are what the pages show beside the bot's state.
type Options struct {
	Version string
	// DataDir holds the last evaluation's report.
	DataDir string
	OpenAPI *huma.OpenAPI
}

type console struct {
	Options
	bot   *bot.Bot
	agent *agent.Agent
	door  *web.Door
	// home is public_url, which may be empty.
	home *url.URL
}

const policyHeader = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Routes returns the console's handlers, by pattern.
func Routes(b *bot.Bot, door *web.Door, o Options) map[string]http.Handler {
	home, _ := url.Parse(strings.TrimRight(b.Agent.PublicURL, "/")) // the agent has checked it
	c := &console{o, b, b.Agent, door, home}
	routes := map[string]http.Handler{
		"GET /static/{file}": http.FileServerFS(static),
		"GET /login":         c.public(c.loginPage),
		"POST /login":        c.public(c.signIn),
		"GET /api/docs":      c.public(c.apiDocs),
	}
	for pattern, handle := range map[string]handler{
		"GET /{$}":                          c.dashboard,
		"GET /incidents":                    c.incidents,
		"POST /incidents":                   c.open,
		"GET /incidents/{id}":               c.incident,
		"GET /incidents/{id}/chart.svg":     c.chart,
		"GET /incidents/{id}/postmortem.md": c.postmortem,
		"POST /incidents/{id}/say":          c.say,
		"POST /press":                       c.press,
		"GET /approvals":                    c.approvals,
		"GET /runbooks":                     c.runbooks,
		"POST /runbooks":                    c.upload,
		"GET /runbooks/{name}":              c.runbook,
		"POST /runbooks/{name}/remove":      c.removeRunbook,
		"GET /lessons":                      c.lessons,
		"POST /lessons":                     c.addLesson,
		"POST /lessons/{id}/retract":        c.retractLesson,
		"GET /audit":                        c.audit,
		"POST /audit/verify":                c.verifyAudit,
		"GET /people":                       c.people,
		"POST /people":                      c.addPerson,
		"POST /people/remove":               c.removePerson,
		"POST /people/grant":                c.grant,
		"POST /people/revoke":               c.revoke,
		"GET /status":                       c.status,
		"GET /evaluation":                   c.evaluation,
		"POST /logout":                      c.signOut,
	} {
		routes[pattern] = c.private(handle)
	}
	origins := http.NewCrossOriginProtection()
	_ = origins.AddTrustedOrigin(home.Scheme + "://" + home.Host) // a proxy may rewrite Host; with no public_url this adds nothing
	for pattern, route := range routes {
		routes[pattern] = hardened(origins.Handler(route))
	}
	return routes
}

func hardened(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policyHeader)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
