// Package qwentest is a strict stand-in for a Qwen server, for the real client to
// talk to. It refuses what DashScope, Ollama or vLLM refuses. Unless a test
// scripts its turns, it plays Sensible. It is no model: it shows how Deputy
// handles answers, never how good Qwen's are.
package qwentest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Dialect is the server that is imitated.
type Dialect int

const (
	DashScope Dialect = iota
	Ollama            // cuts a prompt that is too long, silently
	VLLM
)

// Options shape a server. The zero value is DashScope playing Sensible.
type Options struct {
	Dialect       Dialect
	ContextTokens int                // default 32,768 on DashScope, else 4,096
	Persona       func(Request) Turn // answers when the script is empty; default Sensible
	Delay         time.Duration      // before every answer
	Blocked       string             // moderation refuses any request that holds this word
	NoTools       bool               // as vLLM without --enable-auto-tool-choice
}

// A Turn is one answer.
type Turn struct {
	Text, Reasoning string
	Calls           []Call
	Status          int // with Code, an error in place of an answer
	Code            string
	Delay           time.Duration
	Hang            bool // until the client gives up
	PromptTokens    int  // reported in place of the real count
}

// A Call is a tool call. Arguments go out as a string, or unquoted if AsObject is set.
type Call struct {
	Name, Arguments string
	AsObject        bool
}

// Calling is the turn that calls one tool.
func Calling(name, arguments string) Turn {
	return Turn{Calls: []Call{{Name: name, Arguments: arguments}}}
}

// A Server serves one test. Configure base_url, api_key and name from URL, Key and Model.
type Server struct {
	URL, Key, Model string
	options         Options

	mu           sync.Mutex
	script       []Turn
	requests     []Request
	active, peak int
}

// New starts a server on loopback.
func New(t testing.TB, options Options) *Server {
	s := &Server{options: options}
	web := httptest.NewServer(s)
	t.Cleanup(func() {
		web.CloseClientConnections()
		web.Close()
	})
	return s.at(web.URL)
}

// NewInBubble starts a server inside a testing/synctest bubble, where sockets
// would stop the clock. Clients made during the test reach it through pipes, so the test must not be parallel.
func NewInBubble(t testing.TB, options Options) *Server {
	s := &Server{options: options}
	listener := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	web, usual := &http.Server{Handler: s}, http.DefaultTransport
	http.DefaultTransport = &http.Transport{DialContext: listener.dial}
	go func() { _ = web.Serve(listener) }()
	t.Cleanup(func() {
		http.DefaultTransport = usual
		web.Close()
	})
	return s.at("http://127.0.0.1")
}

func (s *Server) at(address string) *Server {
	s.URL, s.Model = address+"/v1", "qwen3:8b"
	if s.options.Dialect == DashScope {
		s.URL, s.Model, s.Key = address+"/compatible-mode/v1", "qwen-plus", "sk-qwentest0123456789abcdef"
		s.options.ContextTokens = cmp.Or(s.options.ContextTokens, 32768)
	}
	s.options.ContextTokens = cmp.Or(s.options.ContextTokens, 4096)
	return s
}

// Script queues turns, which are played before the persona answers again.
func (s *Server) Script(turns ...Turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, turns...)
}

// Requests returns every chat request so far, refused ones too.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Peak returns the most chat requests that were ever under way at once.
func (s *Server) Peak() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, route, _ := strings.Cut(r.URL.Path, "/v1/")
	switch {
	case s.Key != "" && r.Header.Get("Authorization") != "Bearer "+s.Key:
		s.refuse(w, refusal{http.StatusUnauthorized, "invalid_api_key", "Incorrect API key provided."})
	case r.Method == http.MethodPost && route == "chat/completions":
		s.chat(r.Context(), w, body)
	case r.Method == http.MethodPost && route == "embeddings":
		s.embed(w, body)
	default:
		http.NotFound(w, r)
	}
}

func (s *Server) chat(ctx context.Context, w http.ResponseWriter, body []byte) {
	request, refused := s.judge(body)
	s.mu.Lock()
	s.requests = append(s.requests, request)
	s.active++
	s.peak = max(s.peak, s.active)
	var turn Turn
	scripted := refused.status == 0 && len(s.script) > 0
	if scripted {
		turn, s.script = s.script[0], s.script[1:]
	}
	s.mu.Unlock()
	if persona := s.options.Persona; refused.status == 0 && !scripted {
		if persona == nil {
			persona = Sensible
		}
		turn = persona(request)
	}
	var ready <-chan time.Time
	if !turn.Hang {
		ready = time.After(s.options.Delay + turn.Delay)
	}
	select {
	case <-ready:
	case <-ctx.Done():
	}
	s.mu.Lock()
	s.active--
	s.mu.Unlock()
	if refused = cmp.Or(refused, refusal{turn.Status, turn.Code, turn.Text}); refused.status != 0 {
		s.refuse(w, refused)
		return
	}
	s.answer(w, request, turn)
}

type object = map[string]any

func (s *Server) answer(w http.ResponseWriter, request Request, turn Turn) {
	message, finish, output := object{"role": "assistant", "content": turn.Text}, "stop", Tokens(turn.Text+turn.Reasoning)
	var calls []object
	for _, c := range turn.Calls {
		function := object{"name": c.Name, "arguments": c.Arguments}
		if c.AsObject {
			function["arguments"] = json.RawMessage(c.Arguments)
		}
		calls = append(calls, object{"id": "call_0", "type": "function", "function": function})
		message["tool_calls"], finish, output = calls, "tool_calls", output+Tokens(c.Arguments)
	}
	if field := "reasoning_content"; turn.Reasoning != "" {
		if s.options.Dialect == Ollama {
			field = "reasoning"
		}
		message[field] = turn.Reasoning
	}
	input := request.Tokens
	if input > s.options.ContextTokens {
		input = s.options.ContextTokens/2 + 2 // what Ollama keeps
	}
	input = cmp.Or(turn.PromptTokens, input)
	write(w, http.StatusOK, object{"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": request.Model,
		"choices": []object{{"index": 0, "finish_reason": finish, "message": message}},
		"usage":   object{"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output}})
}

func (s *Server) refuse(w http.ResponseWriter, r refusal) {
	w.Header().Set("Retry-After-Ms", "1") // keeps the client's retries quick
	if s.options.Dialect == VLLM {
		write(w, r.status, object{"object": "error", "message": r.message, "type": "BadRequestError", "code": r.status})
		return
	}
	write(w, r.status, object{"request_id": "1", "error": object{"message": r.message, "type": "invalid_request_error", "param": nil, "code": r.code}})
}

func write(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
