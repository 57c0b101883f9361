package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/lokitest"
	"deputy/internal/rig/qwentest"
)

// spans receives OTLP over HTTP.
type spans struct {
	mu  sync.Mutex
	all []*trace.Span
}

func (s *spans) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &batch) != nil || r.URL.Path != "/v1/traces" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resource := range batch.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			s.all = append(s.all, scope.Spans...)
		}
	}
}

// paths writes each span after its ancestors.
func (s *spans) paths() (paths []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, span := range s.all {
		path := span.Name
		for len(span.ParentSpanId) > 0 {
			i := slices.IndexFunc(s.all, func(parent *trace.Span) bool { return slices.Equal(parent.SpanId, span.ParentSpanId) })
			if i < 0 {
				break
			}
			span = s.all[i]
			path = span.Name + " > " + path
		}
		paths = append(paths, path)
	}
	return paths
}

func TestAnOutsideToolIsCitedAndSpansAreJoinedAcrossJobs(t *testing.T) {
	t.Parallel()
	vendor := sdk.NewServer(&sdk.Implementation{Name: "vendor"}, nil)
	sdk.AddTool(vendor, &sdk.Tool{Name: "pools"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "the checkout pool is full, with 97 waiting; password=hunter2"}}}, nil, nil
	})
	outside := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return vendor }, nil))
	t.Cleanup(outside.Close)
	received := new(spans)
	collecting := httptest.NewServer(received)
	t.Cleanup(collecting.Close)
	model := qwentest.New(t, qwentest.Options{Persona: func(r qwentest.Request) qwentest.Turn {
		last := r.Messages[len(r.Messages)-1]
		if last.Role != "tool" {
			return qwentest.Calling("vendor_pools", "{}")
		}
		c := qwentest.Agreeing(r)
		c.Claims = append(c.Claims, qwentest.Claim{Text: "the checkout pool is full, with 97 waiting", Evidence: regexp.MustCompile(`E\d+`).FindAllString(last.Content, 1)})
		return c.Turn()
	}})
	c, loki := platforms["slack"](t, chattest.HTTP), lokitest.New(t)
	s := newSite(t, c)
	s.start(fmt.Sprintf("tracing: {url: %q}\nsources: {loki: {url: %q}, mcp: {vendor: {url: %q, tools: [pools]}}}\nmodel: {base_url: %q, name: %q, api_key: %q}\n",
		collecting.URL, loki.URL, outside.URL, model.URL, model.Model, model.Key) + s.services())
	now := time.Now()
	s.shop.Break(now.Add(-4 * time.Minute))
	for _, line := range s.shop.Logs("checkout", now.Add(-30*time.Minute), now) {
		loki.Add(line.Service, line.At, line.Text)
	}
	s.post("alert", checkoutAlert)
	await(c, "by "+model.Model, "97 waiting")
	dana := strings.TrimSpace(s.Run("tokens", "create", "dana", "--write"))
	c.Command(c.User("ray"), "propose INC-1 checkout restart").Reply()
	_, listed := s.Request(http.MethodGet, "/api/proposals", dana, "")
	pending := regexp.MustCompile(`"id":"([^"]+)"`).FindStringSubmatch(listed)[1]
	_, answer := s.Request(http.MethodPost, "/api/proposals/"+pending+"/approve", dana, "")
	want(t, answer, `"approved":true`)
	rig.Eventually(t, "the action", func() bool { return len(s.shop.Writes()) == 1 })
	_, evidence := s.Request(http.MethodGet, "/api/incidents/1/evidence", dana, "")
	if want(t, evidence, `"tool":"vendor_pools"`, "97 waiting"); strings.Contains(evidence, "hunter2") {
		t.Error("the outside tool's result is not masked")
	}
	rig.Eventually(t, "a head in the log", func() bool { return strings.Contains(s.Log(), "the audit chain has a new head") })
	s.Stop()
	want(t, "\n"+strings.Join(received.paths(), "\n"), "\nintake delivery > job investigate > sweep loki", "\nintake delivery > job investigate > job revise > model "+model.Model,
		"\nintake delivery > job investigate > job revise > tool vendor_pools", "\ndecision approve > job execute > action restart")
	for line := range strings.Lines(s.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
}
