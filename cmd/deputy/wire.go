package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"

	"deputy/agent"
	"deputy/agent/model"
	"deputy/agent/model/qwen"
	"deputy/agent/runbook/pdf"
	"deputy/bot"
	"deputy/bot/discord"
	"deputy/bot/slack"
	"deputy/cmd/deputy/config"
	"deputy/fixtures/drill"
	"deputy/internal/incident"
	"deputy/policy"
	"deputy/tools/action"
	"deputy/tools/loki"
	"deputy/tools/mcp"
	"deputy/tools/pagerduty"
	"deputy/tools/prometheus"
)

// wire turns a configuration into a bot's parts, all but the database. It connects to nothing.
func wire(c *config.Config, log *slog.Logger) (p bot.Parts, err error) {
	p.Config, p.Agent.Config = c.Bot, c.Agent
	p.Listen = c.Listen
	if p.Agent.Policy, err = policy.New(c.Policy); err != nil {
		return p, err
	}
	if p.Agent.Model, p.Agent.Budget, err = wireModel(c); err != nil {
		return p, err
	}
	if client, ok := p.Agent.Model.(*qwen.Client); ok {
		p.Agent.Embedder = client.Embedder()
	}
	p.Agent.ReadPDF = pdf.Markdown
	if p.Agent.Drill, err = drill.New(); err != nil {
		return p, err
	}
	if p.Agent.Publisher, err = action.NewPublisher(c.Publish); err != nil {
		return p, err
	}
	if c.PagerDuty != nil {
		if p.Agent.Pager, err = pagerduty.New(*c.PagerDuty); err != nil {
			return p, err
		}
	}
	if p.Agent.Environments, err = wireEnvironments(c); err != nil {
		return p, err
	}
	p.Chats, err = wireChats(c, log)
	return p, err
}

// wireModel returns a nil model if none is configured.
func wireModel(c *config.Config) (model.Model, model.Config, error) {
	resolved, wanted := c.Model.Resolve(os.Getenv)
	if !wanted {
		return nil, resolved, nil
	}
	client, err := qwen.New(resolved)
	if err != nil {
		return nil, resolved, err
	}
	return client, resolved, nil
}

func wireChats(c *config.Config, log *slog.Logger) (chats []bot.Destination, err error) {
	if c.Slack != nil {
		c.Slack.Command = c.Bot.CommandName()
		to, err := slack.New(*c.Slack, log)
		if err != nil {
			return nil, err
		}
		chats = append(chats, bot.Destination{Chat: to, Channel: c.Slack.Channel})
	}
	if c.Discord != nil {
		c.Discord.Command = c.Bot.CommandName()
		to, err := discord.New(*c.Discord, log)
		if err != nil {
			return nil, err
		}
		chats = append(chats, bot.Destination{Chat: to, Channel: c.Discord.Channel})
	}
	return chats, nil
}

func wireEnvironments(c *config.Config) (all []*agent.Environment, err error) {
	sections := map[string]config.Environment{}
	for name, section := range c.Environments {
		if _, twice := sections[incident.EnvName(name)]; twice {
			return nil, fmt.Errorf("environments: %s is there twice, under two spellings", incident.EnvName(name))
		}
		sections[incident.EnvName(name)] = section
	}
	if _, named := sections[incident.Production]; !named {
		sections[incident.Production] = c.Production
	} else if !reflect.ValueOf(c.Production).IsZero() {
		return nil, fmt.Errorf("the top level's sources and services are production's, and so is environments.production; keep one")
	}
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		env, err := wireEnvironment(name, sections[name])
		if err != nil && name != incident.Production {
			return nil, fmt.Errorf("environments.%s.%w", name, err)
		} else if err != nil {
			return nil, err
		}
		all = append(all, env)
	}
	return all, nil
}

func wireEnvironment(name string, c config.Environment) (*agent.Environment, error) {
	env := &agent.Environment{Name: name, Aliases: c.Aliases, Services: c.Services}
	records, err := wireRecords(c.Sources)
	if err != nil {
		return nil, err
	}
	env.Tools = append(env.Tools, records...)
	if c.Sources.Prometheus != nil {
		source, err := prometheus.New(*c.Sources.Prometheus)
		if err != nil {
			return nil, fmt.Errorf("sources.prometheus: %w", err)
		}
		env.Sources = append(env.Sources, source)
	}
	for service, s := range c.Services {
		if s.Healthy == "" {
			continue
		} else if c.Sources.Prometheus == nil {
			return nil, fmt.Errorf("services.%s.healthy is PromQL, so it needs sources.prometheus", service)
		} else if err := prometheus.CheckCondition(s.Healthy); err != nil {
			return nil, fmt.Errorf("services.%s.healthy: %w", service, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Sources.MCP)) {
		server, err := mcp.New(name, c.Sources.MCP[name])
		if err != nil {
			return nil, fmt.Errorf("sources.mcp.%s: %w", name, err)
		}
		env.Attached = append(env.Attached, server)
	}
	if c.Sources.Loki != nil {
		source, err := loki.New(*c.Sources.Loki)
		if err != nil {
			return nil, fmt.Errorf("sources.loki: %w", err)
		}
		env.Sources = append(env.Sources, source)
	}
	return env, cmp.Or(wireSearch(env, "opensearch", c.Sources.OpenSearch), wireSearch(env, "elasticsearch", c.Sources.Elasticsearch), wirePlatforms(env, c.Sources))
}
