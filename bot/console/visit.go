package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"deputy/bot/chat"
	"deputy/bot/web"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// A visit is one request, and who made it.
type visit struct {
	*http.Request
	w       http.ResponseWriter
	actor   policy.Actor
	me      policy.Person
	session string
	secure  bool
	// prefix is the path of public_url, which a proxy strips.
	prefix string
	now    time.Time
	zone   *time.Location
}

// A handler answers a visit, or returns the error that does.
type handler func(*visit) error

func (c *console) public(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, w: w, now: c.agent.DB.Now(), zone: c.agent.Zone,
			prefix: c.home.EscapedPath(), secure: c.home.Scheme == "https" || r.Header.Get("X-Forwarded-Proto") == "https"}
		if err := handle(v); err != nil {
			p := web.Explain(err, c.agent.DB.Log)
			p.Header(w.Header())
			page := problemPage(v, p)
			if p.Status == http.StatusUnauthorized {
				page = signInPage(v, c.bot.Command, "")
			}
			if err := v.render(p.Status, page); err != nil {
				http.Error(w, p.Detail, p.Status)
			}
		}
	})
}

func (c *console) private(handle handler) http.Handler {
	return c.public(func(v *visit) error {
		if err := c.admit(v); err != nil {
			return err
		}
		return handle(v)
	})
}

// admit wants a session, a role, and for a form the session's token.
func (c *console) admit(v *visit) (err error) {
	if err := c.recognise(v); errors.Is(err, policy.ErrUnknownCredential) {
		if v.Method == http.MethodGet && v.Header.Get("Sec-Fetch-Dest") != "image" {
			v.setCookie(nextCookie, url.QueryEscape(v.URL.RequestURI()), policy.LinkLife)
		}
		return cmp.Or[error](c.door.Stranger(v.Request), web.Refuse(http.StatusUnauthorized, "Sign in first."))
	} else if err != nil {
		return err
	}
	if err := c.door.Admit(v.actor); err != nil {
		return err
	}
	if !v.me.Member() && v.URL.Path != "/logout" {
		return c.turnAway(v)
	}
	if v.Method != http.MethodPost {
		return nil
	}
	if err := v.readForm(); err != nil {
		return err
	}
	if !v.signed("form", v.PostFormValue("token")) {
		return incident.Forbidden("That form is not from this session. Reload the page and try again.")
	}
	return nil
}

// turnAway refuses someone who has lost their roles. An attempt to change something goes in the log.
func (c *console) turnAway(v *visit) error {
	refusal := policy.Refuse(v.Context(), c.agent.DB.DB, "You have no role in Deputy.")
	if v.Method != http.MethodPost {
		return refusal
	}
	return policy.Act(v.Context(), c.agent.DB, v.actor, 0, "send "+v.Pattern, func(*store.Tx, policy.Person) error { return refusal })
}

func (v *visit) readForm() error {
	limit := int64(web.MaxBody)
	if v.URL.Path == "/runbooks" {
		limit += web.MaxRunbook
	}
	if _, err := web.ReadBody(v.w, v.Request, limit); err != nil {
		if _, big := errors.AsType[*http.MaxBytesError](err); big && limit > web.MaxBody {
			return &http.MaxBytesError{Limit: web.MaxRunbook}
		}
		return err
	}
	err := v.ParseForm()
	if err == nil {
		err = v.ParseMultipartForm(limit)
	}
	if err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return incident.Invalid("The form cannot be read: %v.", err)
	}
	return nil
}

// show answers with a page.
func (v *visit) show(page templ.Component) error { return v.render(http.StatusOK, page) }

func (v *visit) render(status int, page templ.Component) error {
	var html strings.Builder
	if err := page.Render(v.Context(), &html); err != nil {
		return err
	}
	// Escaping leaves the characters that reorder text, with which a log line could pose as something else.
	text := chat.Clean(html.String())
	if v.prefix != "" { // text has its quotes escaped, so only attributes match
		text = strings.NewReplacer(` href="/`, ` href="`+v.prefix+"/", ` src="/`, ` src="`+v.prefix+"/", ` action="/`, ` action="`+v.prefix+"/").Replace(text)
	}
	v.send(status, "text/html; charset=utf-8", []byte(text))
	return nil
}

func (v *visit) send(status int, contentType string, body []byte) {
	v.w.Header().Set("Content-Type", contentType)
	v.w.WriteHeader(status)
	_, _ = v.w.Write(body) // the browser has gone
}

// field is a parameter of the query or the form.
func (v *visit) field(name string) string { return strings.TrimSpace(v.FormValue(name)) }

// number reads an optional field.
func (v *visit) number(name string) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(v.PathValue(name), v.field(name), "0"), 10, 64)
	if err != nil || n < 0 {
		return 0, incident.Invalid("%s must be a whole number.", name)
	}
	return n, nil
}

// incidentID reads an optional field.
func (v *visit) incidentID(name string) (incident.ID, error) {
	text := cmp.Or(v.PathValue(name), v.field(name))
	if text == "" {
		return 0, nil
	}
	id, err := incident.ParseID(text)
	if err != nil {
		return 0, incident.Invalid("%s: %v", name, err)
	}
	return id, nil
}

// with is this page's address with one parameter changed.
func (v *visit) with(name, value string) string {
	query := v.URL.Query()
	query.Set(name, value)
	return v.URL.Path + "?" + query.Encode()
}

// back is the page that a form returns to.
func (v *visit) back() string {
	if v.Method == http.MethodPost {
		return local(v.PostForm.Get("back"))
	}
	return local(v.URL.RequestURI())
}

// local keeps a redirect on this site. A browser reads //host and /\host as another, and skips tabs and line breaks.
func local(path string) string {
	if !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") || strings.ContainsFunc(path, func(r rune) bool { return r == '\\' || r <= ' ' || r > '~' }) {
		return "/"
	}
	return path
}

func (v *visit) admin() bool { return v.me.Holds(policy.Admin, "", "") }
