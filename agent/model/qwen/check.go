package qwen

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"deputy/agent/model"
	"deputy/internal/incident"
)

const toolsMend = "the model must be able to call tools: start vLLM with --enable-auto-tool-choice and --tool-call-parser, llama.cpp with --jinja, or choose a model that has tools"

// Check makes one live call that shows whether the server takes the key, reads
// a prompt as long as Deputy's longest, and calls tools. Its error names the mend.
func (c *Client) Check(ctx context.Context) (incident.Call, error) {
	words := min(c.config.ContextTokens-600, 6000) // each is at least one token
	reply, err := c.Complete(ctx, model.Request{
		System:    "This is a connection test. Call the tool named ready.",
		Tools:     []model.Tool{{Name: "ready", Description: "Report that you are ready.", Schema: json.RawMessage(`{"type":"object","properties":{}}`)}},
		Messages:  []model.Message{{Role: model.User, Text: "Padding:" + strings.Repeat(" ok", words) + "\nNow call ready."}},
		MaxTokens: 128,
	})
	switch {
	case err != nil:
	case reply.Usage.InputTokens < words:
		err = fmt.Errorf("the server cut the prompt: it read %d of over %d tokens; %s", reply.Usage.InputTokens, words, contextMend)
	case len(reply.Calls) == 0:
		err = fmt.Errorf("%s called no tool; %s", c.config.Name, toolsMend)
	}
	return reply.Usage, err
}
