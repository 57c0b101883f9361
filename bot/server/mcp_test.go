package server_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"deputy/agent"
	"deputy/internal/redact"
	"deputy/internal/remote"
	"deputy/internal/rig/webtest"
	"deputy/policy"
)

func connect(s *webtest.Site, token string) *sdk.ClientSession {
	client, err := remote.Endpoint{URL: s.Base, Token: redact.Secret(token)}.Client()
	s.Must(err)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(s.T.Context(), &sdk.StreamableClientTransport{Endpoint: s.Base + "/mcp", HTTPClient: client}, nil)
	s.Must(err)
	s.T.Cleanup(func() { session.Close() })
	return session
}

func TestMCPReadsAndNeverChangesAnything(t *testing.T) {
	s := webtest.New(t)
	s.Break()
	ctx, token, before := t.Context(), s.Token("dana", true), s.View(1)
	session := connect(s, token)
	listed, err := session.ListTools(ctx, nil)
	s.Must(err)
	var offered []string
	for _, tool := range listed.Tools {
		if offered = append(offered, tool.Name); !tool.Annotations.ReadOnlyHint {
			t.Errorf("%s is not marked read-only", tool.Name)
		}
	}
	resource, err := session.ReadResource(ctx, &sdk.ReadResourceParams{URI: "deputy://manifest"})
	s.Must(err)
	var manifest agent.Manifest
	s.Must(json.Unmarshal([]byte(resource.Contents[0].Text), &manifest))
	want := []string{"get_incident", "list_incidents"}
	for _, c := range manifest.Tools {
		s.Call(token, "GET /api/tools", "").Want(200, c.Name)
		want = append(want, c.Name)
	}
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(offered)), want) || len(want) < 6 {
		t.Fatalf("offered %v, want %v", offered, want)
	}

	for _, c := range []struct {
		tool, args, says string
		refused          bool
	}{
		{"list_incidents", `{"state":"open"}`, `"state":"awaiting approval"`, false},
		{"list_incidents", `{"state":"resolved"}`, `"incidents":[]`, false},
		{"get_incident", `{"incident":"INC-1"}`, "coupon", false},
		{"get_incident", `{"incident":1}`, "rollback", false},
		{"log_search", `{"service":"checkout","incident":"inc-1"}`, "coupon", false},
		{"metric_probe", `{"service":"checkout"}`, "error", false},
		{"list_incidents", `{"state":"asleep"}`, "not a state", true},
		{"list_incidents", `{"limit":"many"}`, "limit", true},
		{"get_incident", `{"incident":9}`, "INC-9", true},
		{"log_search", `{}`, "service", true},
		{"log_search", `{"service":"billing","incident":1}`, "outside this incident", true},
		{"log_search", `{"service":"checkout","environment":"mars"}`, "mars", true},
	} {
		result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: c.tool, Arguments: json.RawMessage(c.args)})
		s.Must(err)
		if text := result.Content[0].(*sdk.TextContent).Text; result.IsError != c.refused || !strings.Contains(text, c.says) {
			t.Errorf("%s %s gave %.300s", c.tool, c.args, text)
		}
	}
	if _, err := session.CallTool(ctx, &sdk.CallToolParams{Name: "approve"}); err == nil {
		t.Error("there is a tool that approves")
	}
	s.Settle()
	if after := s.View(1); after.Version != before.Version || len(after.Evidence) != len(before.Evidence) {
		t.Error("a write token changed the incident over MCP")
	}
}

func TestMCPRefusesTheAnonymousAndReadsRolesOnEachRequest(t *testing.T) {
	s := webtest.New(t)
	const probe = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"metric_probe","arguments":{"service":"checkout"}}}`
	ray := s.Token("ray", false)
	for _, method := range []string{"GET", "POST", "DELETE"} {
		s.Call("", method+" /mcp", probe).Want(401)
	}
	callTool(s, s.Token("ada", false), probe).Want(200, `"isError":true`, "responder")
	callTool(s, ray, probe).Want(200, "structuredContent")
	callTool(s, ray, strings.Repeat("[", 101)).Want(400, "100 deep")
	callTool(s, ray, strings.Repeat(" ", 1<<20+1)).Want(413)
	s.Must(s.Agent.People.Revoke(t.Context(), policy.Operator, "ray", policy.Grant{Role: policy.Responder}))
	callTool(s, ray, probe).Want(403, "no role")
}

func callTool(s *webtest.Site, token, body string) webtest.Answer {
	r := s.Request("POST /mcp", body)
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	return s.Send(r)
}
