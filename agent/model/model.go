// Package model is what Deputy asks of a language model, and its configuration.
// The client lives in model/qwen, so that importing these types stays cheap.
package model

import (
	"context"
	"encoding/json"
	"errors"

	"deputy/internal/incident"
)

// A Model completes a conversation and may call tools.
type Model interface {
	Name() string
	// ContextTokens is the most that a request and its answer may hold together.
	ContextTokens() int
	// Complete fills the reply's Usage even when it fails. Its errors are sentences that name the mend.
	Complete(ctx context.Context, r Request) (Reply, error)
}

// An Embedder turns texts into vectors, one each, in order.
type Embedder interface {
	// Name identifies the vector space. Vectors made under another name cannot be compared.
	Name() string
	Embed(ctx context.Context, texts []string) ([][]float32, error)
}

// ErrModerated means that the provider refused the text. The same text would be refused again.
var ErrModerated = errors.New("the provider's content filter refused the text")

// A Role says who speaks in a message.
type Role string

const (
	User      Role = "user"
	Assistant Role = "assistant"
	Result    Role = "tool"
)

// A Message is one turn of a conversation.
type Message struct {
	Role   Role
	Text   string
	Calls  []ToolCall // of an Assistant
	CallID string     // of a Result
}

// A ToolCall is the model's request to run a tool. Arguments may be anything, even broken JSON.
type ToolCall struct{ ID, Name, Arguments string }

// A Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage
}

// A Request is one call. The model is never forced to call a tool, which thinking models refuse.
type Request struct {
	System    string
	Tools     []Tool
	Messages  []Message
	MaxTokens int
	// Severity orders the calls that wait for a local model.
	Severity incident.Severity
}

// A Reply is the model's turn, without its thinking.
type Reply struct {
	Text  string
	Calls []ToolCall
	Usage incident.Call
	// PromptCut says that the server read far less than was sent.
	PromptCut bool
}
