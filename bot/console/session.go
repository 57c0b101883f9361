package console

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/policy"
)

const (
	sessionCookie = "deputy_session"
	nextCookie    = "deputy_next"
	noticeCookie  = "deputy_notice"
)

func (v *visit) cookie(name string) string {
	if c, err := v.Cookie(name); err == nil {
		return c.Value
	}
	return ""
}

// setCookie deletes one that is given a negative life. Lax lets a link from chat arrive signed in.
func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{Name: name, Value: value, Path: v.prefix + "/", MaxAge: int(life / time.Second),
		HttpOnly: true, Secure: v.secure, SameSite: http.SameSiteLaxMode})
}

// sign gives a value that only this session can have been given.
func (v *visit) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(v.session))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (v *visit) signed(text, signature string) bool {
	return v.session != "" && hmac.Equal([]byte(v.sign(text)), []byte(signature))
}

func (c *console) recognise(v *visit) (err error) {
	secret := v.cookie(sessionCookie)
	if v.actor, err = c.agent.People.BySession(v.Context(), secret); err != nil {
		return err
	}
	v.session = secret
	v.me, err = c.agent.Whoami(v.Context(), v.actor)
	return err
}

// loginPage leaves the link unspent, since chat and mail programs fetch links to preview them.
func (c *console) loginPage(v *visit) error {
	if v.field("code") == "" {
		return v.show(signInPage(v, c.bot.Command, ""))
	}
	if err := c.door.Stranger(v.Request); err != nil {
		return err
	}
	guest, err := c.agent.People.Guest(v.Context(), v.field("code"))
	if err != nil {
		return c.badLink(v, err)
	}
	return v.show(welcomePage(v, guest.Name))
}

func (c *console) badLink(v *visit, err error) error {
	if incident.CodeOf(err) != incident.CodeForbidden {
		return err
	}
	return v.render(http.StatusForbidden, signInPage(v, c.bot.Command, err.Error()))
}

func (c *console) signIn(v *visit) error {
	if err := cmp.Or(c.door.Stranger(v.Request), v.readForm()); err != nil {
		return err
	}
	code := strings.Trim(v.field("code"), "<>")
	if link, err := url.Parse(code); err == nil && link.Query().Has("code") {
		code = link.Query().Get("code")
	}
	session, err := c.agent.People.SignIn(v.Context(), code)
	if err != nil {
		return c.badLink(v, err)
	}
	wanted, _ := url.QueryUnescape(v.cookie(nextCookie)) // a damaged one leads to the dashboard
	v.setCookie(sessionCookie, session, policy.SessionLife)
	v.setCookie(nextCookie, "", -time.Second)
	return v.redirect(local(cmp.Or(v.field("next"), wanted)))
}

func (c *console) signOut(v *visit) error {
	if err := c.agent.People.SignOut(v.Context(), v.actor, v.session); err != nil {
		return err
	}
	v.setCookie(sessionCookie, "", -time.Second)
	return v.redirect("/login")
}

func (v *visit) redirect(to string) error {
	// http.Redirect would tidy the path, and so could turn what local allowed into something else.
	v.w.Header().Set("Location", v.prefix+to)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// A notice tells the next page what a form did. Its buttons offer to say more.
type notice struct {
	Text    string
	Buttons []chat.Button
}

// done returns to the form's page with a notice, unless there is an error.
func (v *visit) done(text string, err error) error {
	if err != nil {
		return err
	}
	return v.tell(v.back(), notice{Text: text})
}

func (v *visit) tell(page string, n notice) error {
	n.Text = incident.Shorten(n.Text, 400) // a cookie holds 4 KB
	encoded, err := json.Marshal(n)
	if err != nil {
		return err
	}
	text := base64.RawURLEncoding.EncodeToString(encoded)
	v.setCookie(noticeCookie, text+"."+v.sign(text), time.Minute)
	return v.redirect(page)
}

// takeNotice returns the waiting notice once. A page that only refreshes itself leaves it.
func (v *visit) takeNotice() (n notice) {
	text, signature, _ := strings.Cut(v.cookie(noticeCookie), ".")
	if text == "" || !v.signed(text, signature) || v.Header.Get("X-Refresh") != "" {
		return n
	}
	v.setCookie(noticeCookie, "", -time.Second)
	encoded, _ := base64.RawURLEncoding.DecodeString(text) // it is signed, so it is what tell wrote
	_ = json.Unmarshal(encoded, &n)
	return n
}
