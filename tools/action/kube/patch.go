package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"

	"deputy/internal/remote"
	"deputy/tools/action"
	"deputy/tools/kubernetes"
	"deputy/tools/kubernetes/snapshot"
)

// A patch is an RFC 6902 document, which the API server applies whole or not at all.
type patch []change

type change struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (p *patch) set(path string, value any) { *p = append(*p, change{"add", path, value}) }

// annotate sets annotations on the object under path, and keeps those that it has.
func (p *patch) annotate(path string, has, notes map[string]string) {
	if path += "/metadata/annotations"; len(has) == 0 {
		p.set(path, notes)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(notes)) {
		p.set(path+"/"+strings.ReplaceAll(key, "/", "~1"), notes[key])
	}
}

// A writer has client-go's credentials but not its requests, which follow redirects and try again when told to.
type writer struct {
	client *http.Client
	server *url.URL
}

func newWriter(config *rest.Config) (w writer, err error) {
	fresh := &http.Transport{Proxy: config.Proxy, DisableKeepAlives: true, Protocols: new(http.Protocols)}
	if fresh.Protocols.SetHTTP1(true); fresh.Proxy == nil {
		fresh.Proxy = http.ProxyFromEnvironment
	}
	if fresh.TLSClientConfig, err = rest.TLSConfigFor(config); err != nil {
		return w, err
	}
	transport, err := rest.HTTPWrappersForConfig(config, fresh)
	if err != nil {
		return w, err
	}
	w.client = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	w.server, _, err = rest.DefaultServerUrlFor(config)
	return w, err
}

func (w writer) send(ctx context.Context, to snapshot.Ref, p patch, dry bool) error {
	address := w.server.JoinPath(kubernetes.Path(to))
	if address.RawQuery = "fieldManager=deputy"; dry {
		address.RawQuery += "&dryRun=All"
	}
	return action.Classify(ctx, func(ctx context.Context) error {
		body, err := json.Marshal(p)
		if err != nil {
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPatch, address.String(), bytes.NewReader(body))
		if err != nil {
			return err
		}
		req.Header.Set("Content-Type", "application/json-patch+json")
		resp, err := w.client.Do(req)
		if err != nil {
			return errors.Unwrap(err)
		}
		defer resp.Body.Close()
		if resp.StatusCode/100 == 2 {
			return nil
		}
		status, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
		return &remote.StatusError{Status: resp.StatusCode, Body: cmp.Or(gjson.GetBytes(status, "message").Str, http.StatusText(resp.StatusCode))}
	})
}
