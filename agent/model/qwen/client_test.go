package qwen

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"deputy/agent/model"
	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/rig/qwentest"
)

func connect(t *testing.T, s *qwentest.Server, change func(*model.Config)) *Client {
	t.Helper()
	config := model.Config{BaseURL: s.URL, Name: s.Model, APIKey: redact.Secret(s.Key)}
	if change != nil {
		change(&config)
	}
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func saying(text string) model.Request {
	return model.Request{Messages: []model.Message{{Role: model.User, Text: text}}}
}

func TestCheckNamesTheMend(t *testing.T) {
	for mend, tc := range map[string]struct {
		options qwentest.Options
		change  func(*model.Config)
	}{
		"one region only":           {change: func(c *model.Config) { c.APIKey = "sk-of-another-region" }},
		`has "qwen-pluss"`:          {change: func(c *model.Config) { c.Name = "qwen-pluss" }},
		`auto\" tool choice`:        {options: qwentest.Options{Dialect: qwentest.VLLM, NoTools: true}},
		"called no tool":            {options: qwentest.Options{Persona: func(qwentest.Request) qwentest.Turn { return qwentest.Turn{Text: "Ready!"} }}},
		"the server cut the prompt": {qwentest.Options{Dialect: qwentest.Ollama}, func(c *model.Config) { c.ContextTokens = 32768 }},
		"--max-model-len":           {qwentest.Options{Dialect: qwentest.VLLM}, func(c *model.Config) { c.ContextTokens = 32768 }},
	} {
		if _, err := connect(t, qwentest.New(t, tc.options), tc.change).Check(t.Context()); err == nil || !strings.Contains(err.Error(), mend) {
			t.Errorf("got %v, want %q", err, mend)
		}
	}
	for _, dialect := range []qwentest.Dialect{qwentest.DashScope, qwentest.Ollama, qwentest.VLLM} {
		call, err := connect(t, qwentest.New(t, qwentest.Options{Dialect: dialect}), nil).Check(t.Context())
		if err != nil || call.InputTokens < 3000 || (call.Cost > 0) != (dialect == qwentest.DashScope) {
			t.Errorf("dialect %d: %+v, %v", dialect, call, err)
		}
	}
}

func TestToolCallsAreFoundWhereverTheServerLeftThem(t *testing.T) {
	s := qwentest.New(t, qwentest.Options{Dialect: qwentest.Ollama})
	client, tagged := connect(t, s, nil), `<tool_call>{"name":"probe","arguments":{"service":"db"}}</tool_call>`
	for _, turn := range []qwentest.Turn{
		{Calls: []qwentest.Call{{Name: "probe", Arguments: `{"service":"db"}`, AsObject: true}}},
		{Text: "Let me think.</think>\n" + tagged},
		{Reasoning: tagged},
		{Text: "<tool_call>\n<function=probe>\n<parameter=service>\ndb\n</parameter>\n</function>\n</tool_call>"},
	} {
		s.Script(turn)
		reply, err := client.Complete(t.Context(), saying("go"))
		if err != nil || reply.Text != "" || len(reply.Calls) != 1 || reply.Calls[0].Name+reply.Calls[0].Arguments != `probe{"service":"db"}` {
			t.Errorf("%+v gave %+v, %v", turn, reply, err)
		}
	}
	for _, off := range []string{`"reasoning_effort":"none"`, `"chat_template_kwargs":{"enable_thinking":false}`} {
		if body := s.Requests()[0].Body; !strings.Contains(body, off) {
			t.Errorf("%s lacks %s", body, off)
		}
	}
}

func TestThrottlingIsRetriedAndACutPromptNoticed(t *testing.T) {
	s := qwentest.New(t, qwentest.Options{Dialect: qwentest.Ollama})
	s.Script(qwentest.Turn{Status: 429, Code: "limit_requests"})
	reply, err := connect(t, s, nil).Complete(t.Context(), saying(strings.Repeat("lock wait ", 6000)))
	if err != nil || !reply.PromptCut || reply.Usage.InputTokens != 2050 {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func TestWaitersAreServedMostSevereFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := qwentest.NewInBubble(t, qwentest.Options{Dialect: qwentest.Ollama, Delay: 90 * time.Second})
		client := connect(t, s, nil)
		var calls sync.WaitGroup
		for _, severity := range []incident.Severity{incident.Info, incident.Warning, "gives up", incident.Critical, incident.High} {
			calls.Go(func() {
				r, patience := saying(string(severity)), time.Hour
				if r.Severity = severity; severity == "gives up" {
					patience = time.Second
				}
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				_, _ = client.Complete(ctx, r)
			})
			synctest.Wait()
		}
		calls.Wait()
		var order []string
		for _, r := range s.Requests() {
			order = append(order, r.Messages[1].Content)
		}
		if want := []string{"info", "critical", "high", "warning"}; !slices.Equal(order, want) {
			t.Errorf("served %v", order)
		}
	})
}

func TestEmbeddingsMindTheLimits(t *testing.T) {
	texts := []string{"", strings.Repeat("7", 20000)}
	for i := range 23 {
		texts = append(texts, fmt.Sprint("runbook ", i))
	}
	vectors, err := connect(t, qwentest.New(t, qwentest.Options{}), nil).Embedder().Embed(t.Context(), texts)
	if err != nil || len(vectors) != 25 || !slices.Equal(vectors[24], qwentest.Vector(texts[24], 1024)) {
		t.Errorf("%d vectors, %v", len(vectors), err)
	}
}
