package qwentest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// A Request is a chat request as the server read it.
type Request struct {
	Model          string          `json:"model"`
	Messages       []Message       `json:"messages"`
	Tools          []Tool          `json:"tools"`
	ToolChoice     json.RawMessage `json:"tool_choice"`
	MaxTokens      int             `json:"max_tokens"`
	EnableThinking *bool           `json:"enable_thinking"`

	Body    string `json:"-"`
	Tokens  int    `json:"-"` // of the input
	Refusal string `json:"-"` // why the server refused it, if it did
}

// A Message is one turn of a request.
type Message struct {
	Role       string `json:"role"`
	Content    string `json:"content"`
	ToolCallID string `json:"tool_call_id"`
	ToolCalls  []struct {
		ID       string                           `json:"id"`
		Function struct{ Name, Arguments string } `json:"function"`
	} `json:"tool_calls"`
}

// A Tool is a function that a request offers.
type Tool struct {
	Function struct {
		Name, Description string
		Parameters        json.RawMessage
	} `json:"function"`
}

// Offers reports whether the request offers the named tool.
func (r Request) Offers(name string) bool {
	return slices.ContainsFunc(r.Tools, func(t Tool) bool { return t.Function.Name == name })
}

var piece = regexp.MustCompile(` ?[A-Z]{0,5}[a-z]{1,6}| ?[A-Z]{1,5}| ?[!-/:-@\[-` + "`" + `{-~]{1,2}|\s+|(?s:.)`)

// Tokens counts more than Qwen's tokenizer would for ordinary text: a token for each digit, each
// six letters, each two marks and each character outside ASCII.
func Tokens(text string) int { return len(piece.FindAllStringIndex(text, -1)) }

type refusal struct {
	status        int
	code, message string
}

func invalid(format string, a ...any) refusal {
	return refusal{http.StatusBadRequest, "invalid_parameter_error", fmt.Sprintf(format, a...)}
}

func (s *Server) judge(body []byte) (Request, refusal) {
	r := Request{Body: string(body)}
	if err := json.Unmarshal(body, &r); err != nil {
		r.Refusal = err.Error()
		return r, invalid("%v", err)
	}
	if len(r.Tools) > 0 {
		r.Tokens = 90 // the chat template's words on how to call them
	}
	for _, t := range r.Tools {
		r.Tokens += 14 + Tokens(t.Function.Name) + Tokens(t.Function.Description) + Tokens(string(t.Function.Parameters))
	}
	for _, m := range r.Messages {
		r.Tokens += 8 + Tokens(m.Content)
		for _, c := range m.ToolCalls {
			r.Tokens += 14 + Tokens(c.Function.Name) + Tokens(c.Function.Arguments)
		}
	}
	refused := s.objection(r)
	r.Refusal = refused.message
	return r, refused
}

var toolName = regexp.MustCompile(`^[\w-]{1,64}$`)

func (s *Server) objection(r Request) refusal {
	o := s.options
	forced := strings.HasPrefix(string(r.ToolChoice), "{") || string(r.ToolChoice) == `"required"`
	switch {
	case r.Model != s.Model:
		return refusal{http.StatusNotFound, "model_not_found", "The model does not exist or you do not have access to it."}
	case o.Blocked != "" && strings.Contains(r.Body, o.Blocked):
		return refusal{http.StatusBadRequest, "data_inspection_failed", "Input data may contain inappropriate content."}
	case o.NoTools && len(r.Tools) > 0:
		return invalid(`"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set`)
	case o.Dialect == DashScope && forced && (r.EnableThinking == nil || *r.EnableThinking):
		return invalid("The tool_choice parameter does not support being set to required or object in thinking mode")
	case o.Dialect != Ollama && r.Tokens+r.MaxTokens > o.ContextTokens:
		return invalid("The maximum context length is %d tokens, but %d were requested", o.ContextTokens, r.Tokens+r.MaxTokens)
	case slices.ContainsFunc(r.Tools, func(t Tool) bool { return !toolName.MatchString(t.Function.Name) }):
		return invalid("A function's name is invalid")
	case !slices.ContainsFunc(r.Messages, func(m Message) bool { return m.Role == "user" }):
		return invalid("No user query found in messages")
	}
	return history(r.Messages)
}

func history(messages []Message) refusal {
	var awaited []string
	for i, m := range messages {
		if m.Role == "system" && i > 0 {
			return invalid("The system message must come first")
		}
		if m.Role == "tool" {
			at := slices.Index(awaited, m.ToolCallID)
			if at < 0 {
				return invalid("A tool message must answer a preceding tool call")
			}
			awaited = slices.Delete(awaited, at, at+1)
		} else if len(awaited) > 0 {
			break
		}
		for _, c := range m.ToolCalls {
			if !json.Valid([]byte(c.Function.Arguments)) {
				return invalid("The function.arguments parameter must be in JSON format")
			}
			awaited = append(awaited, c.ID)
		}
	}
	if len(awaited) > 0 {
		return invalid("Each tool call must be followed by a tool message")
	}
	return refusal{}
}
