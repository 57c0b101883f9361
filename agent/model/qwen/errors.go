package qwen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/openai/openai-go/v3"

	"deputy/agent/model"
	"deputy/internal/redact"
	"deputy/internal/remote"
)

const contextMend = "raise the server's context (OLLAMA_CONTEXT_LENGTH, --max-model-len, --ctx-size) or lower model.context_tokens to match it"

// explain turns a failed call into a sentence that names the mend, with no address or key in it.
func (c *Client) explain(err error, name string) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return fmt.Errorf("the model did not answer in time (%w); model.deadline sets how long it may take", remote.WithoutURL(err))
	}
	refusal, ok := errors.AsType[*openai.Error](err)
	if !ok {
		return fmt.Errorf("the model's server failed: %s; check model.base_url and that it is running", redact.Text(remote.WithoutURL(err).Error()))
	}
	said := refusal.Message
	if said == "" && refusal.Response != nil { // Ollama and vLLM have error shapes of their own
		body, _ := io.ReadAll(io.LimitReader(refusal.Response.Body, 2000))
		said = string(body)
	}
	said = redact.Text(said)
	said = strings.ToValidUTF8(said[:min(len(said), 200)], "")
	// Local servers give no codes, so their wording is all there is to go by.
	says := func(words string) bool { return strings.Contains(strings.ToLower(said), words) }
	var mend string
	switch status := refusal.StatusCode; {
	case refusal.Code == "data_inspection_failed" || refusal.Code == "DataInspectionFailed":
		return model.ErrModerated
	case status == http.StatusUnauthorized && !c.config.Local():
		mend = "a DashScope key works in one region only, so set model.base_url to the key's: dashscope-intl (Singapore), dashscope (Beijing) or dashscope-us (Virginia)"
	case status == http.StatusUnauthorized:
		mend = "check model.api_key"
	case refusal.Code == "Arrearage" || strings.HasPrefix(refusal.Code, "AllocationQuota"):
		mend = "the account is unpaid or its free quota is spent"
	case status == http.StatusNotFound:
		mend = fmt.Sprintf("check that the server has %q and that model.base_url ends in /v1", name)
	case status == http.StatusTooManyRequests:
		mend = "lower model.parallel or raise the account's rate limit"
	case says("tool"):
		mend = toolsMend
	case says("thinking") || says("reasoning"):
		mend = "set model.thinking to off or omit"
	case says("context") || says("length") || says("no user query"):
		mend = contextMend
	default:
		mend = "see the server's log"
	}
	return fmt.Errorf("the model's server answered HTTP %d (%s); %s", refusal.StatusCode, strings.TrimSpace(said), mend)
}
