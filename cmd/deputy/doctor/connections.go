package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"deputy/agent"
	"deputy/agent/model/qwen"
	"deputy/bot/webhook"
	"deputy/internal/incident"
	"deputy/tools"
	"deputy/tools/pagerduty"
)

func constant(found []Finding) []check {
	return []check{func(context.Context) []Finding { return found }}
}

func (s Site) chats() (checks []check) {
	if len(s.Chats) == 0 {
		return constant(Found(Warning, "chat", "none is configured, so incidents show only in the console; add a slack or discord section"))
	}
	for _, to := range s.Chats {
		checks = append(checks, func(ctx context.Context) []Finding {
			channels := s.Channels(to)
			return try(ctx, to.Platform(), "the bot can post in "+strings.Join(channels, ", "), func(ctx context.Context) error { return to.Check(ctx, channels) })
		})
	}
	return checks
}

func (s Site) webhooks(context.Context) []Finding {
	var paths []string
	for _, pattern := range slices.Sorted(maps.Keys(webhook.Routes(s.Webhooks, nil, time.Now))) {
		paths = append(paths, strings.TrimPrefix(pattern, "POST "))
	}
	if len(paths) == 0 {
		return Found(Warning, "webhooks", "none is configured, so no alert can arrive; give a sender a token under webhooks")
	}
	return Found(OK, "webhooks", "serve takes %s on %s", strings.Join(paths, ", "), s.Listen)
}

func (s Site) pager(ctx context.Context) []Finding {
	client, ok := s.Agent.Pager.(*pagerduty.Client)
	if !ok {
		return nil
	}
	shows := "it takes the API key"
	if !client.CanRead() {
		shows = "the routing key is well formed; only a page would prove it"
	}
	return try(ctx, "pagerduty", shows, client.Check)
}

func sources(env *agent.Environment) (checks []check) {
	if len(env.Sources) == 0 {
		checks = constant(Found(Warning, within(env, "sources"), "none is configured, so Deputy has no evidence; add one under sources, such as prometheus"))
	}
	for _, source := range env.Checkers() {
		checks = append(checks, func(ctx context.Context) []Finding { return checkSource(ctx, env, source) })
	}
	for _, tool := range env.Tools {
		if tool.Vet != nil {
			checks = append(checks, func(ctx context.Context) []Finding { return try(ctx, within(env, tool.Name), "it answers", tool.Vet) })
		}
	}
	return checks
}

func checkSource(ctx context.Context, env *agent.Environment, source tools.Checker) []Finding {
	subject, services := within(env, source.Name()), slices.Sorted(maps.Keys(env.Services))
	found := try(ctx, subject, "it answers", func(ctx context.Context) error { return source.Check(ctx, nil) })
	if found[0].Level != OK || len(services) == 0 {
		return found
	}
	// Another source may cover the service, so this is no fault.
	if err := patiently(ctx, func(ctx context.Context) error { return source.Check(ctx, services) }); err != nil {
		found = failed(Warning, subject, err)
	}
	if verifier, ok := source.(tools.Verifier); ok && verifier.Verifies(incident.ByPromQL) {
		for _, service := range services {
			found = append(found, checkCondition(ctx, env, verifier, service)...)
		}
	}
	return found
}

// checkCondition reads a service's own criterion of recovery, which should hold on an ordinary day.
func checkCondition(ctx context.Context, env *agent.Environment, verifier tools.Verifier, service string) []Finding {
	c := incident.Criterion{Kind: incident.ByPromQL, Service: service, Query: env.Services[service].Healthy}
	if c.Query == "" {
		return nil
	}
	var health tools.Health
	if err := patiently(ctx, func(ctx context.Context) (err error) {
		health, err = verifier.Verify(ctx, c, time.Now().Add(-10*time.Minute), time.Now())
		return err
	}); err != nil {
		health = tools.Health{Detail: err.Error()}
	}
	if health.State == tools.Healthy {
		return nil
	}
	return Found(Warning, within(env, service), "its healthy condition does not hold now (%s), so no fix would count as a recovery; check services.%s.healthy",
		strings.TrimSuffix(health.Detail, "."), service)
}

// model makes the one live call.
func (s Site) model(ctx context.Context) []Finding {
	client, ok := s.Agent.Model.(*qwen.Client)
	if !ok {
		return Found(Note, "model", "none is configured, so the rules diagnose alone; set DASHSCOPE_API_KEY, or add a model section")
	}
	ctx, cancel := context.WithTimeout(ctx, s.Agent.Budget.Deadline)
	defer cancel()
	began := time.Now()
	call, err := client.Check(ctx)
	if err != nil {
		return Found(Fault, "model", "%s: %v", client.Name(), err)
	}
	return Found(OK, "model", "%s read %d tokens and called a tool in %s", client.Name(), call.InputTokens, time.Since(began).Round(time.Millisecond))
}
