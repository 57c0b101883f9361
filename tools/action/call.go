package action

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"deputy/internal/redact"
	"deputy/internal/remote"
)

// A Call is an HTTP request in the configuration. {name} in its path, query or
// body stands for an argument, or for service, action, env or operation.
type Call struct {
	remote.Endpoint `yaml:",inline"`
	// Method defaults to POST, and to GET for applied.
	Method string `yaml:"method"`
	// Body is sent as JSON. The default holds service, action, env, operation and args.
	Body any `yaml:"body"`
	// Timeout defaults to 30s. Past it the outcome is unknown, and a person is asked.
	Timeout time.Duration `yaml:"timeout"`

	client *http.Client
}

var placeholder = regexp.MustCompile(`\{[a-z][a-z0-9_]*\}`)

// placeholders lists the names that a call uses.
func (c *Call) placeholders() []string {
	body, _ := json.Marshal(c.Body)
	var names []string
	for _, found := range placeholder.FindAllString(c.URL+" "+string(body), -1) {
		names = append(names, strings.Trim(found, "{}"))
	}
	return names
}

func (c *Call) prepare(method string, names []string) (err error) {
	c.Method = strings.ToUpper(cmp.Or(c.Method, method))
	if !slices.Contains([]string{"GET", "POST", "PUT", "PATCH", "DELETE"}, c.Method) {
		return fmt.Errorf("method %q is not GET, POST, PUT, PATCH or DELETE", c.Method)
	}
	if _, err := json.Marshal(c.Body); err != nil {
		return errors.New("body must have text keys, to be sent as JSON")
	}
	for _, name := range c.placeholders() {
		if !slices.Contains(names, name) {
			return fmt.Errorf("{%s} is not one of its params", name)
		}
	}
	// This also refuses a placeholder in the host.
	c.client, err = c.WriteClient()
	return err
}

// A value is an argument's text, and whether JSON takes it bare.
type value struct {
	text string
	bare bool
}

type values map[string]value

func (v values) fill(template string, escape func(string) string) string {
	return placeholder.ReplaceAllStringFunc(template, func(name string) string { return escape(v[strings.Trim(name, "{}")].text) })
}

func (v values) address(template string) string {
	path, query, hasQuery := strings.Cut(template, "?")
	path = v.fill(path, func(s string) string {
		if strings.Trim(s, ".") == "" {
			return strings.Repeat("%252E", len(s)) // never a step up the path
		}
		return url.PathEscape(s)
	})
	if !hasQuery {
		return path
	}
	return path + "?" + v.fill(query, url.QueryEscape)
}

// body fills a decoded YAML tree. A string that is one placeholder takes the argument's type.
func (v values) body(template any) any {
	switch t := template.(type) {
	case string:
		if arg := v[strings.Trim(t, "{}")]; arg.bare && placeholder.FindString(t) == t {
			return json.RawMessage(arg.text)
		}
		return v.fill(t, func(s string) string { return s })
	case []any:
		list := make([]any, len(t))
		for i, item := range t {
			list[i] = v.body(item)
		}
		return list
	case map[string]any:
		object := map[string]any{}
		for key, item := range t {
			object[v.fill(key, func(s string) string { return s })] = v.body(item)
		}
		return object
	}
	return template
}

// target is the request as the card shows it, without the parts that may hold a credential.
func (c *Call) target(v values) string {
	u, err := url.Parse(v.address(c.URL))
	if err != nil {
		return c.Method
	}
	u.User, u.RawQuery = nil, ""
	return redact.Text(c.Method + " " + u.String())
}

// definition changes when the configuration would send something else.
func (c *Call) definition() string {
	body, _ := json.Marshal(c.Body)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s", c.Method, c.URL, body))
	return hex.EncodeToString(sum[:6])
}

func (c *Call) send(ctx context.Context, v values, defaultBody any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, 30*time.Second))
	defer cancel()
	if c.Body != nil {
		defaultBody = c.Body
	}
	var body []byte
	if c.Method != http.MethodGet {
		var err error
		if body, err = json.Marshal(v.body(defaultBody)); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotApplied, err)
		}
	}
	return Send(ctx, c.client, c.Method, v.address(c.URL), body, v["operation"].text)
}

// Send makes one write with a client from remote.Endpoint.WriteClient, and returns the start of the answer.
func Send(ctx context.Context, client *http.Client, method, address string, body []byte, operation string) (answer []byte, err error) {
	err = Classify(ctx, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
		if err != nil {
			return errors.New("its url is not valid")
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Idempotency-Key", operation)
		reader, err := remote.Do(client, req)
		if err != nil {
			return err
		}
		defer reader.Close()
		answer, _ = io.ReadAll(io.LimitReader(reader, 64<<10)) // the status has already said that it applied
		return nil
	})
	return answer, err
}

// Classify runs an HTTP write and wraps its error in ErrNotApplied when that is
// certain: no connection was made, or the answer was a 4xx. A 5xx may come from
// a proxy after the work was done, and a redirect often follows a write that succeeded.
func Classify(ctx context.Context, write func(context.Context) error) error {
	var connected atomic.Bool
	err := write(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
	if status, ok := errors.AsType[*remote.StatusError](err); err != nil && (!connected.Load() || ok && status.Status/100 == 4) {
		return fmt.Errorf("%w: %w", ErrNotApplied, err)
	}
	return err
}
