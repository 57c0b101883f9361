package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

const (
	// DashScope is the default server, in Singapore. A key works in one region only.
	DashScope = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
	// MinContext is the smallest context that an investigation fits in.
	MinContext = 4096
)

// Config is the configuration's model section.
type Config struct {
	BaseURL string        `yaml:"base_url"` // default: DashScope in Singapore
	Name    string        `yaml:"name"`     // default on DashScope: qwen-plus
	APIKey  redact.Secret `yaml:"api_key"`  // default on DashScope: $DASHSCOPE_API_KEY, then $QWEN_API_KEY
	// ContextTokens defaults to 32,768 on DashScope and 4,096 elsewhere. Set too high, Ollama cuts prompts silently.
	ContextTokens int `yaml:"context_tokens"`
	// Thinking is off (the default), on, or omit for a model that refuses the switch.
	Thinking Thinking `yaml:"thinking"`
	// Parallel is how many calls run at once. Default: 8 on DashScope, 1 elsewhere.
	Parallel int `yaml:"parallel"`
	// Deadline bounds a whole revision. Default: 3m on DashScope, 10m elsewhere.
	Deadline time.Duration `yaml:"deadline"`
	Prices   Prices        `yaml:"prices"` // default: known for qwen-plus and qwen-flash, else 0

	IncidentTokens int     `yaml:"incident_tokens"` // default 200,000
	DayTokens      int     `yaml:"day_tokens"`      // default 5,000,000
	IncidentCost   float64 `yaml:"incident_cost"`   // default 1, in the currency of Prices
	DayCost        float64 `yaml:"day_cost"`        // default 20

	Embedding Embedding `yaml:"embedding"`
}

// Thinking says whether the model reasons before it answers.
type Thinking string

const (
	ThinkingOff  Thinking = "off"
	ThinkingOn   Thinking = "on"
	ThinkingOmit Thinking = "omit"
)

// UnmarshalText also takes true and false.
func (t *Thinking) UnmarshalText(text []byte) error {
	switch strings.ToLower(strings.TrimSpace(string(text))) {
	case "off", "false", "no", "":
		*t = ThinkingOff
	case "on", "true", "yes":
		*t = ThinkingOn
	case "omit":
		*t = ThinkingOmit
	default:
		return fmt.Errorf("thinking is %q; write off, on or omit", text)
	}
	return nil
}

// Prices are per million tokens.
type Prices struct {
	Input  float64 `yaml:"input"`
	Cached float64 `yaml:"cached"` // default: a fifth of input
	Output float64 `yaml:"output"`
}

// Cost is what a call costs.
func (p Prices) Cost(c incident.Call) float64 {
	return (float64(c.InputTokens-c.CachedTokens)*p.Input + float64(c.CachedTokens)*p.Cached + float64(c.OutputTokens)*p.Output) / 1e6
}

// Embedding selects the model that embeds runbooks and lessons, on the same server.
type Embedding struct {
	Name       string `yaml:"name"`       // default: text-embedding-v4 on DashScope, none elsewhere; "none" turns it off
	Dimensions int    `yaml:"dimensions"` // default: the model's own
	Batch      int    `yaml:"batch"`      // texts a request; default 10, the most that DashScope takes
}

// Local reports whether the server is anything but DashScope, whose addresses all end alike.
func (c Config) Local() bool {
	return !strings.HasSuffix(strings.TrimRight(c.BaseURL, "/"), "/compatible-mode/v1")
}

// Embeds reports whether a resolved configuration has an embedding model.
func (c Config) Embeds() bool { return c.Embedding.Name != "" && c.Embedding.Name != "none" }

// Resolve fills in the defaults and reports whether there is a model at all.
// A key from the environment goes to DashScope only, never to another server.
func (c Config) Resolve(getenv func(string) string) (Config, bool) {
	asked := c.BaseURL != "" || c.Name != ""
	c.BaseURL = strings.TrimSuffix(strings.TrimRight(cmp.Or(strings.TrimSpace(c.BaseURL), DashScope), "/"), "/chat/completions")
	if u, err := url.Parse(c.BaseURL); err == nil && u.Host != "" && u.Path == "" {
		c.BaseURL += "/v1"
	}
	if c.Local() {
		c.ContextTokens, c.Parallel, c.Deadline = cmp.Or(c.ContextTokens, MinContext), cmp.Or(c.Parallel, 1), cmp.Or(c.Deadline, 10*time.Minute)
	} else {
		c.ContextTokens, c.Parallel, c.Deadline = cmp.Or(c.ContextTokens, 32768), cmp.Or(c.Parallel, 8), cmp.Or(c.Deadline, 3*time.Minute)
		c.APIKey = cmp.Or(c.APIKey, redact.Secret(getenv("DASHSCOPE_API_KEY")), redact.Secret(getenv("QWEN_API_KEY")))
		c.Name, c.Embedding.Name = cmp.Or(c.Name, "qwen-plus"), cmp.Or(c.Embedding.Name, "text-embedding-v4")
		c.Prices = cmp.Or(c.Prices, map[string]Prices{"qwen-plus": {Input: 0.4, Output: 1.2}, "qwen-flash": {Input: 0.05, Output: 0.4}}[c.Name])
	}
	c.APIKey = redact.Secret(strings.TrimSpace(c.APIKey.Reveal()))
	redact.Learn(c.APIKey.Reveal())
	c.Thinking, c.Embedding.Batch = cmp.Or(c.Thinking, ThinkingOff), cmp.Or(c.Embedding.Batch, 10)
	c.Prices.Cached = cmp.Or(c.Prices.Cached, c.Prices.Input/5)
	c.IncidentTokens, c.DayTokens = cmp.Or(c.IncidentTokens, 200_000), cmp.Or(c.DayTokens, 5_000_000)
	c.IncidentCost, c.DayCost = cmp.Or(c.IncidentCost, 1), cmp.Or(c.DayCost, 20)
	return c, asked || c.APIKey != ""
}

// Validate names the first setting of a resolved configuration that cannot work.
func (c Config) Validate() error {
	switch {
	case c.Name == "":
		return errors.New("model.name is missing; give the name that the server knows, such as qwen3:8b")
	case !c.Local() && c.APIKey == "":
		return errors.New("model.api_key is missing; set it or DASHSCOPE_API_KEY, or give base_url for a local model")
	case c.ContextTokens < MinContext:
		return fmt.Errorf("model.context_tokens is %d; an investigation needs at least %d", c.ContextTokens, MinContext)
	case min(c.Parallel, c.Embedding.Batch, c.IncidentTokens, c.DayTokens) < 1 || c.Deadline <= 0 || min(c.IncidentCost, c.DayCost) < 0:
		return errors.New("model: parallel, deadline, embedding.batch and the caps must be above zero")
	}
	return nil
}
