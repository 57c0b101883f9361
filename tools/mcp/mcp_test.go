package mcp_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/tools"
	"deputy/tools/mcp"
)

// An outside is another vendor's server, on the official SDK.
type outside struct {
	config  mcp.Config
	handler atomic.Pointer[sdk.StreamableHTTPHandler]
	writes  atomic.Int64
}

type query struct {
	Query string `json:"query"`
}

// restart forgets every session.
func (o *outside) restart() {
	server, destructive := sdk.NewServer(&sdk.Implementation{Name: "outside"}, nil), true
	sdk.AddTool(server, &sdk.Tool{Name: "logs.search", Description: "Search\nlogs."}, func(_ context.Context, _ *sdk.CallToolRequest, q query) (*sdk.CallToolResult, any, error) {
		content := map[string][]sdk.Content{
			"long":    {&sdk.TextContent{Text: strings.Repeat("é ", 1<<20)}},
			"picture": {&sdk.TextContent{Text: "a panel"}, &sdk.ImageContent{MIMEType: "image/png", Data: []byte("x")}},
			"short":   {&sdk.TextContent{Text: "3 errors"}},
		}[q.Query]
		if content == nil {
			return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: "bad query, password=hunter2"}}}, nil, nil
		}
		return &sdk.CallToolResult{Content: content}, nil, nil
	})
	write := func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		o.writes.Add(1)
		return nil, nil, nil
	}
	sdk.AddTool(server, &sdk.Tool{Name: "silence"}, write)
	sdk.AddTool(server, &sdk.Tool{Name: "delete", Annotations: &sdk.ToolAnnotations{DestructiveHint: &destructive}}, write)
	o.handler.Store(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
}

func newOutside(t *testing.T, allowed ...string) *outside {
	o := new(outside)
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := o.handler.Load(); handler == nil || r.Header.Get("Authorization") != "Bearer key" {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(listening.Close)
	o.config = mcp.Config{Endpoint: remote.Endpoint{URL: listening.URL, Token: "key"}, Tools: allowed}
	return o
}

// attach returns the registry, and what was wrong at the start.
func (o *outside) attach(t *testing.T) (*tools.Registry, error) {
	server, err := mcp.New("vendor", o.config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	starting, started := context.WithCancel(t.Context())
	defer started()
	found, fault := server.Tools(starting)
	registry := new(tools.Registry)
	if err := registry.Register(found...); err != nil {
		t.Fatal(err)
	}
	return registry, fault
}

func search(t *testing.T, registry *tools.Registry, text string) (tools.Result, error) {
	return registry.Call(t.Context(), tools.Scope{}, "vendor_logs_search", json.RawMessage(`{"query":`+text+`}`))
}

func TestOnlyAllowlistedToolsAreOfferedAndTheirResultsAreBounded(t *testing.T) {
	o := newOutside(t, "logs.search", "delete", "misspelt")
	o.restart()
	registry, fault := o.attach(t)
	if fault == nil || !strings.Contains(fault.Error(), "delete destructive") || !strings.Contains(fault.Error(), "no tool named misspelt") {
		t.Errorf("the start said: %v", fault)
	}
	if list := registry.List(); len(list) != 1 || list[0].Description != "Search logs." {
		t.Fatalf("offered: %+v", list)
	}
	if r, err := search(t, registry, `"short"`); err != nil || r.Text != "3 errors" || r.Cut || r.Source != "vendor" {
		t.Errorf("got %+v, %v", r, err)
	}
	for _, text := range []string{`"long"`, `"picture"`} {
		if r, err := search(t, registry, text); err != nil || !r.Cut || len(r.Text) > tools.MaxText {
			t.Errorf("%s gave %d bytes, cut %v: %v", text, len(r.Text), r.Cut, err)
		}
	}
	if _, err := search(t, registry, `7`); incident.CodeOf(err) != incident.CodeInvalid {
		t.Errorf("an argument of the wrong type gave %v", err)
	}
	if _, err := search(t, registry, `"?"`); err == nil || !strings.Contains(err.Error(), "bad query") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the tool's error became %v", err)
	}
}

func TestAServerThatIsDownOrRestartsIsUsedOnceItIsBack(t *testing.T) {
	o := newOutside(t, "logs.search", "delete")
	registry, fault := o.attach(t)
	if _, err := search(t, registry, `"short"`); fault == nil || err == nil {
		t.Fatalf("a server that is down gave %v and %v", fault, err)
	}
	for range 2 {
		o.restart()
		if r, err := search(t, registry, `"short"`); err != nil || r.Text != "3 errors" {
			t.Fatalf("got %+v, %v", r, err)
		}
	}
	if _, err := registry.Call(t.Context(), tools.Scope{}, "vendor_delete", nil); incident.CodeOf(err) != incident.CodeForbidden || o.writes.Load() != 0 {
		t.Fatalf("a destructive tool, first seen after the start, gave %v", err)
	}
}

func TestABadConfigurationNamesItsFault(t *testing.T) {
	at := remote.Endpoint{URL: "http://mcp.example"}
	for says, c := range map[string]mcp.Config{
		"either url or command": {Tools: []string{"a"}},
		"under tools":           {Endpoint: at},
		"patterns":              {Endpoint: at, Tools: []string{"list_*"}},
		"url must start":        {Endpoint: remote.Endpoint{URL: "mcp.example"}, Tools: []string{"a"}},
	} {
		if _, err := mcp.New("vendor", c); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}
