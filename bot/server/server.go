// Package server joins everything that Deputy serves over HTTP: the bot's
// webhooks, the API, MCP, the console and the metrics.
package server

import (
	"context"
	"net/http"

	"deputy/bot"
	"deputy/bot/api"
	"deputy/bot/console"
	"deputy/bot/mcp"
	"deputy/bot/web"
)

// Config holds the server's sections of the configuration.
type Config struct {
	API       web.Config `yaml:"api"`
	Heartbeat Heartbeat  `yaml:"heartbeat"`
}

// Options are what a server needs beside its bot.
type Options struct {
	Config
	Version string
	// DataDir holds the last evaluation's report.
	DataDir string
}

// New returns the routes. Streams end when ctx does. Call it before the bot runs.
func New(ctx context.Context, b *bot.Bot, o Options) (*http.ServeMux, error) {
	door, err := web.NewDoor(ctx, o.API, b.Agent.People)
	if err != nil {
		return nil, err
	}
	if err := o.Heartbeat.start(b.Agent.DB); err != nil {
		return nil, err
	}
	mux, rest := b.Mux(), api.New(b, door, o.Version)
	mux.Handle("/api/", rest)
	mux.Handle("/mcp", mcp.Handler(b.Agent, door, o.Version))
	mux.Handle("GET /metrics", metrics(b, o.Version))
	for pattern, handler := range console.Routes(b, door, console.Options{Version: o.Version, DataDir: o.DataDir, OpenAPI: rest.OpenAPI()}) {
		mux.Handle(pattern, handler)
	}
	return mux, nil
}
