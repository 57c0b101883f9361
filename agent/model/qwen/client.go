// Package qwen talks to Qwen on DashScope or on any OpenAI-style server (Ollama,
// vLLM, llama.cpp), and evens out the ways in which those differ.
package qwen

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"deputy/agent/model"
	"deputy/internal/incident"
	"deputy/internal/remote"
)

// thinkingTokens is added to an answer's allowance while the model thinks.
const thinkingTokens = 2048

// A Client is a model.Model. It is safe for use from any goroutine.
type Client struct {
	config     model.Config
	chat       openai.ChatCompletionService
	embeddings openai.EmbeddingService
	turns      *queue
}

// New makes a client, filling in defaults but reading no environment. It makes no call.
func New(config model.Config) (*Client, error) {
	config, _ = config.Resolve(func(string) string { return "" })
	client, err := remote.Endpoint{URL: config.BaseURL}.Client()
	if err != nil {
		return nil, fmt.Errorf("model.base_url: %w", err)
	}
	if err := config.Validate(); err != nil {
		return nil, err
	}
	// The services are made directly, since openai.NewClient would send OPENAI_* credentials along.
	options := []option.RequestOption{option.WithBaseURL(config.BaseURL), option.WithHTTPClient(client), option.WithMaxRetries(2)}
	if config.APIKey != "" {
		options = append(options, option.WithHeader("Authorization", "Bearer "+config.APIKey.Reveal()))
	}
	return &Client{config, openai.NewChatCompletionService(options...), openai.NewEmbeddingService(options...), &queue{free: config.Parallel}}, nil
}

// Name returns the chat model's name.
func (c *Client) Name() string { return c.config.Name }

// ContextTokens returns the configured context size.
func (c *Client) ContextTokens() int { return c.config.ContextTokens }

// Complete makes one call, after waiting its turn.
func (c *Client) Complete(ctx context.Context, r model.Request) (model.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.Deadline)
	defer cancel()
	start := time.Now()
	reply, err := c.complete(ctx, r)
	reply.Usage.Model, reply.Usage.Latency, reply.Usage.Cost = c.config.Name, time.Since(start), c.config.Prices.Cost(reply.Usage)
	if err != nil {
		err = c.explain(err, c.config.Name)
		reply.Usage.Error = err.Error()
	}
	return reply, err
}

func (c *Client) complete(ctx context.Context, r model.Request) (model.Reply, error) {
	params, err := c.params(r)
	if err != nil {
		return model.Reply{}, err
	}
	if err := c.turns.enter(ctx, r.Severity.Rank()); err != nil {
		return model.Reply{}, err
	}
	defer c.turns.leave()
	completion, err := c.chat.New(ctx, params, c.thinking()...)
	if err != nil {
		return model.Reply{}, err
	}
	if completion == nil || len(completion.Choices) == 0 {
		return model.Reply{}, errors.New("its answer holds no message")
	}
	reply, err := readMessage(completion.Choices[0].Message.RawJSON(), len(r.Messages))
	usage, sent := completion.Usage, r.Tokens()
	reply.Usage = incident.Call{ // a server that reports no usage still counts against the budget
		InputTokens:  cmp.Or(int(usage.PromptTokens), sent),
		CachedTokens: int(usage.PromptTokensDetails.CachedTokens),
		OutputTokens: cmp.Or(int(usage.CompletionTokens), model.Message{Text: reply.Text, Calls: reply.Calls}.Tokens()),
	}
	reply.PromptCut = reply.Usage.InputTokens < sent*2/5 // the estimate runs high, but not that high
	return reply, err
}

func (c *Client) params(r model.Request) (openai.ChatCompletionNewParams, error) {
	allowance := cmp.Or(r.MaxTokens, 512)
	if c.config.Thinking != model.ThinkingOff {
		allowance = max(allowance, min(allowance+thinkingTokens, c.config.ContextTokens-r.Tokens()))
	}
	p := openai.ChatCompletionNewParams{
		Model:       c.config.Name,
		MaxTokens:   openai.Int(int64(allowance)), // Ollama ignores max_completion_tokens
		Temperature: openai.Float(0.3),            // Qwen can loop at 0
		Messages:    []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(r.System)},
	}
	for _, t := range r.Tools {
		var schema openai.FunctionParameters
		if err := json.Unmarshal(t.Schema, &schema); err != nil {
			return p, fmt.Errorf("schema of %s: %w", t.Name, err)
		}
		p.Tools = append(p.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name: t.Name, Description: openai.String(t.Description), Parameters: schema}))
	}
	for _, m := range r.Messages {
		p.Messages = append(p.Messages, message(m))
	}
	return p, nil
}

func message(m model.Message) openai.ChatCompletionMessageParamUnion {
	switch m.Role {
	case model.Result:
		return openai.ToolMessage(m.Text, m.CallID)
	case model.Assistant:
		turn := openai.AssistantMessage(m.Text)
		for _, call := range m.Calls {
			var object map[string]json.RawMessage
			if json.Unmarshal([]byte(call.Arguments), &object) != nil || object == nil {
				call.Arguments = "{}" // servers refuse every later turn of a history with broken arguments
			}
			turn.OfAssistant.ToolCalls = append(turn.OfAssistant.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{
				OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{ID: call.ID,
					Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: call.Arguments}}})
		}
		return turn
	default:
		return openai.UserMessage(m.Text)
	}
}

// thinking sets the switch in each server's dialect. Local servers ignore the ones that are not theirs.
func (c *Client) thinking() []option.RequestOption {
	on := c.config.Thinking == model.ThinkingOn
	if c.config.Thinking == model.ThinkingOmit {
		return nil
	}
	options := []option.RequestOption{option.WithJSONSet("enable_thinking", on)}
	if c.config.Local() {
		options = append(options, option.WithJSONSet("chat_template_kwargs.enable_thinking", on))
		if !on {
			options = append(options, option.WithJSONSet("reasoning_effort", "none"))
		}
	}
	return options
}
