package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"deputy/agent"
	"deputy/bot"
	botmcp "deputy/bot/mcp"
	"deputy/cmd/deputy/config"
	"deputy/internal/store"
	"deputy/policy"
	"deputy/tools"
	"deputy/tools/mcp"
)

type mcpCmd struct {
	Manifest bool `help:"Print the capability manifest and exit."`
}

func (mcpCmd) Help() string {
	return "Reads the same database as serve, and changes nothing.\n\nExample:\n\n\tdeputy mcp --config /etc/deputy.yaml"
}

func (c mcpCmd) Run(ctx context.Context, g *globals) error {
	return g.withStore(ctx, func(conf *config.Config, db *store.Store) error {
		parts, err := wire(conf, db.Log)
		if err != nil {
			return err
		}
		defer attach(ctx, parts, db.Log)()
		parts.Agent.DB = db
		a, err := agent.New(parts.Agent)
		if err != nil {
			return err
		}
		if c.Manifest {
			manifest, err := a.Manifest(ctx, policy.Operator)
			if err != nil {
				return err
			}
			return printJSON(manifest)
		}
		mapping, stop := context.WithCancel(ctx)
		defer stop()
		go a.KeepMapping(mapping)
		if err := botmcp.ServeStdio(ctx, a, versionText()); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

// attach asks the outside MCP servers for their tools. One that is down delays the start by five seconds at most.
func attach(ctx context.Context, parts bot.Parts, log *slog.Logger) (detach func()) {
	type attached struct {
		env    *agent.Environment
		server *mcp.Server
		tools  []tools.Tool
	}
	var all []*attached
	for _, env := range parts.Agent.Environments {
		for _, checker := range env.Attached {
			if server, ok := checker.(*mcp.Server); ok {
				all = append(all, &attached{env: env, server: server})
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var wg sync.WaitGroup
	for _, a := range all {
		wg.Go(func() {
			var err error
			if a.tools, err = a.server.Tools(ctx); err != nil {
				log.Warn("an MCP server is not fully usable; Deputy starts anyway", "server", a.server.Name(), "error", err)
			}
		})
	}
	wg.Wait()
	for _, a := range all {
		a.env.Tools = append(a.env.Tools, a.tools...)
	}
	return func() {
		for _, a := range all {
			a.server.Close()
		}
	}
}
