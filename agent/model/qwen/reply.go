package qwen

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"deputy/agent/model"
)

type function struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"` // a string of JSON or, from llama.cpp, an object
}

func (f function) call() model.ToolCall {
	var text string
	if json.Unmarshal(f.Arguments, &text) != nil {
		text = string(f.Arguments)
	}
	return model.ToolCall{Name: f.Name, Arguments: text}
}

// readMessage reads a reply however the server spelled it. Calls get ids of our own, since some servers repeat or omit theirs.
func readMessage(raw string, turn int) (model.Reply, error) {
	var m struct {
		Content          string `json:"content"`
		Reasoning        string `json:"reasoning"`
		ReasoningContent string `json:"reasoning_content"`
		ToolCalls        []struct {
			Function function `json:"function"`
		} `json:"tool_calls"`
	}
	if err := json.Unmarshal([]byte(raw), &m); err != nil {
		return model.Reply{}, fmt.Errorf("its message cannot be read: %w", err)
	}
	thought, text, closed := strings.Cut(m.Content, "</think>")
	if !closed {
		text, thought, _ = strings.Cut(m.Content, "<think>")
	}
	reply := model.Reply{Text: strings.TrimSpace(taggedCall.ReplaceAllString(text, ""))}
	for _, c := range m.ToolCalls {
		reply.Calls = append(reply.Calls, c.Function.call())
	}
	if len(reply.Calls) == 0 {
		reply.Calls = taggedCalls(text)
	}
	if len(reply.Calls) == 0 && reply.Text == "" {
		reply.Calls = taggedCalls(thought + m.Reasoning + m.ReasoningContent)
	}
	for i := range reply.Calls {
		reply.Calls[i].ID = fmt.Sprintf("call_%d_%d", turn, i)
	}
	return reply, nil
}

var (
	taggedCall      = regexp.MustCompile(`(?s)<tool_call>(.*?)(?:</tool_call>|$)`)
	taggedFunction  = regexp.MustCompile(`<function=([^>]+)>`)
	taggedParameter = regexp.MustCompile(`(?s)<parameter=([^>]+)>(.*?)</parameter>`)
)

// taggedCalls finds the calls that a server left in the text, in Qwen's JSON or XML form.
func taggedCalls(text string) []model.ToolCall {
	var calls []model.ToolCall
	for _, tag := range taggedCall.FindAllStringSubmatch(text, -1) {
		var f function
		if name := taggedFunction.FindStringSubmatch(tag[1]); name != nil {
			arguments := map[string]json.RawMessage{}
			for _, p := range taggedParameter.FindAllStringSubmatch(tag[1], -1) {
				value := []byte(strings.TrimSpace(p[2]))
				if !json.Valid(value) {
					value, _ = json.Marshal(string(value))
				}
				arguments[p[1]] = value
			}
			f.Name = name[1]
			f.Arguments, _ = json.Marshal(arguments)
		} else if json.Unmarshal([]byte(tag[1]), &f) != nil {
			continue
		}
		calls = append(calls, f.call())
	}
	return calls
}
