package lookup

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"deputy/internal/remote"
	"deputy/tools"
)

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func caller(t *testing.T, c Config) func(id string) string {
	tool, err := New("order", c, nil)
	registry := new(tools.Registry)
	if err != nil || registry.Register(tool) != nil {
		t.Fatal(err)
	}
	return func(id string) string {
		args, _ := json.Marshal(map[string]string{"id": id})
		r, err := registry.Call(t.Context(), tools.Scope{}, "order", args)
		if err != nil {
			return err.Error()
		}
		return r.Text
	}
}

func TestALookupReadsMasksAndFallsBack(t *testing.T) {
	var failures atomic.Int64
	spare := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/4" {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(w, `{"status":"spare"}`)
	})
	api := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/1":
			fmt.Fprint(w, `{"id":4111111111111111,"buyer":{"mobilePhone":5551230000,"note":"a@example.com"},"card":{"number":"4111111111111111"}}`)
		case "/2":
			http.NotFound(w, r)
		case "/5":
			http.Redirect(w, r, "/1", http.StatusFound)
		default:
			failures.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	call := caller(t, Config{Endpoint: remote.Endpoint{URL: api + "/{id}"}, Args: map[string]string{"id": `\d`},
		Alternative: &Alternative{Endpoint: remote.Endpoint{URL: spare + "/{id}"}}})
	for id, wants := range map[string][]string{
		"1": {"id 4111111111111111", "mobilePhone [phone:", "note [email:", "number [card:"}, "2": {"No record for order 2"},
		"3": {"status spare", "alternative source, after HTTP 503"}, "4": {"and so is its alternative"}, "5": {"status spare"}, "1/../3": {"must match"},
	} {
		got := call(id)
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%s gave %q, want %q", id, got, want)
			}
		}
	}
	if failures.Load() != 6 {
		t.Errorf("two failing lookups made %d requests, want three each", failures.Load())
	}
}

func TestAnArgumentStaysOneValue(t *testing.T) {
	var got atomic.Pointer[http.Request]
	api := serve(t, func(w http.ResponseWriter, r *http.Request) {
		got.Store(r)
		fmt.Fprint(w, "{}")
	})
	call := caller(t, Config{Endpoint: remote.Endpoint{URL: api + "/orders/{id}/x?id={id}"}, Args: map[string]string{"id": `.+`}})
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.StringMatching(`a[a/.?#&=%+ {}é]{0,12}z`).Draw(t, "id")
		call(id)
		if u := got.Load().URL; u.Path != "/orders/"+id+"/x" || strings.Count(u.EscapedPath(), "/") != 3 || len(u.Query()) != 1 || u.Query().Get("id") != id {
			t.Fatalf("%q was sent as %s", id, u)
		}
	})
}

func TestAWrongLookupIsNamed(t *testing.T) {
	id, at := map[string]string{"id": `\d+`}, func(url string) remote.Endpoint { return remote.Endpoint{URL: url} }
	for want, c := range map[string]Config{
		"name a host":          {Endpoint: at("https://{id}.example.com/"), Args: id},
		"{ref} is not one":     {Endpoint: at("https://example.com/{ref}"), Args: id},
		"regular expression":   {Endpoint: at("https://example.com/{id}"), Args: map[string]string{"id": `a)|(b`}},
		"sql needs sources.sq": {Endpoint: at("https://example.com/{id}"), Args: id, Alternative: &Alternative{SQL: "SELECT 1"}},
	} {
		if _, err := New("order", c, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
