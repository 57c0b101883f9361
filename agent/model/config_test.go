package model

import (
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"deputy/internal/incident"
)

func TestResolve(t *testing.T) {
	withKey := func(name string) string { return map[string]string{"QWEN_API_KEY": "sk-from-the-environment\n"}[name] }
	if _, ok := (Config{}).Resolve(func(string) string { return "" }); ok {
		t.Error("there is a model with nothing set")
	}
	c, ok := Config{}.Resolve(withKey)
	if cost := c.Prices.Cost(incident.Call{InputTokens: 1e6, OutputTokens: 1e6}); !ok || c.Name != "qwen-plus" || c.Local() || c.Validate() != nil || cost != 1.6 {
		t.Errorf("a key alone gave %+v", c)
	}
	if err := yaml.Unmarshal([]byte("{base_url: 'http://localhost:11434/', name: 'qwen3:8b', thinking: false}"), new(Config)); err != nil {
		t.Error(err)
	}
	c, _ = Config{BaseURL: "http://localhost:11434/"}.Resolve(withKey)
	if c.BaseURL != "http://localhost:11434/v1" || c.APIKey != "" || c.Parallel != 1 || c.Deadline < 6*90*time.Second || c.Embeds() {
		t.Errorf("a local server gave %+v", c)
	}
	if err := c.Validate(); err == nil || !strings.Contains(err.Error(), "model.name") {
		t.Errorf("with no name: %v", err)
	}
}
