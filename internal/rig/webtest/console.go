package webtest

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// A Visitor uses the console as a browser without scripts would.
type Visitor struct {
	// Token goes in every form.
	Token   string
	site    *Site
	cookies map[string]string
}

// Stranger is a visitor with no session.
func (s *Site) Stranger() *Visitor { return &Visitor{site: s, cookies: map[string]string{}} }

var formToken = regexp.MustCompile(`name="token" value="([^"]+)"`)

// SignIn gives a person a session.
func (s *Site) SignIn(name string) *Visitor {
	s.T.Helper()
	v := s.Stranger()
	v.Post("/login", "code", s.Link(name)).Want(http.StatusSeeOther)
	v.Token = formToken.FindStringSubmatch(v.Get("/status").Body)[1]
	return v
}

// Send makes a request with the visitor's cookies, and keeps those that come back.
func (v *Visitor) Send(r *http.Request) Answer {
	v.site.T.Helper()
	for name, value := range v.cookies {
		r.AddCookie(&http.Cookie{Name: name, Value: value})
	}
	a := v.site.Send(r)
	for _, c := range (&http.Response{Header: a.Header}).Cookies() {
		v.cookies[c.Name] = c.Value
	}
	return a
}

// Get asks for a page.
func (v *Visitor) Get(path string) Answer {
	v.site.T.Helper()
	return v.Send(v.site.Request("GET "+path, ""))
}

// Form prepares a form, whose fields are pairs.
func (v *Visitor) Form(path string, fields ...string) *http.Request {
	form := url.Values{"token": {v.Token}}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	r := v.site.Request("POST "+path, form.Encode())
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

// Post sends a form.
func (v *Visitor) Post(path string, fields ...string) Answer {
	v.site.T.Helper()
	return v.Send(v.Form(path, fields...))
}

// Submit sends a form that must work, and returns the page that it leads to.
func (v *Visitor) Submit(path string, fields ...string) Answer {
	v.site.T.Helper()
	return v.Get(v.Post(path, fields...).Want(http.StatusSeeOther).Header.Get("Location"))
}

// Upload prepares the form that adds a runbook.
func (v *Visitor) Upload(name, content string) *http.Request {
	part := "--cut\r\nContent-Disposition: form-data; name="
	r := v.site.Request("POST /runbooks", part+"token\r\n\r\n"+v.Token+"\r\n"+
		part+`file; filename="`+strings.ReplaceAll(name, `"`, `\"`)+"\"\r\n\r\n"+content+"\r\n--cut--\r\n")
	r.Header.Set("Content-Type", "multipart/form-data; boundary=cut")
	return r
}
