package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"deputy/bot"
	"deputy/bot/server"
	"deputy/bot/web"
	"deputy/cmd/deputy/config"
	"deputy/internal/telemetry/otlp"
)

type serveCmd struct{}

func (serveCmd) Help() string {
	return "Migrates the database on start. With no database_url it runs its own Postgres.\n\nExample:\n\n\tdeputy serve --config deputy.yaml"
}

func (serveCmd) Run(ctx context.Context, g *globals) error {
	c, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	log := newLog(slog.LevelInfo)
	parts, err := wire(c, log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w; free the port, or set listen to another HOST:PORT", c.Listen, errors.Unwrap(err))
	}
	defer listener.Close()
	db, err := openDatabase(ctx, c, log)
	if err != nil {
		return err
	}
	defer db.close()
	untrace, err := otlp.Start(ctx, c.Tracing, versionText(), log)
	if err != nil {
		return err
	}
	defer untrace()
	defer attach(ctx, parts, log)()
	parts.Agent.DB = db.Store
	b, err := bot.New(parts)
	if err != nil {
		return err
	}
	routes, err := server.New(ctx, b, server.Options{Config: c.Server, Version: versionText(), DataDir: c.DataDir})
	if err != nil {
		return err
	}
	log.Info("Deputy is running", "listen", listener.Addr().String(), "version", versionText(), "chats", len(parts.Chats), "read_only", c.Policy.ReadOnly)
	defer log.Info("Deputy has stopped")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { db.keepAlive(ctx); return nil })
	group.Go(func() error { return b.Run(ctx) })
	group.Go(func() error { return web.Serve(ctx, listener, routes, log) })
	return group.Wait()
}

// keepAlive restarts the built-in Postgres if it dies, since nothing else will.
func (db database) keepAlive(ctx context.Context) {
	for db.local != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(2 * time.Second):
		}
		if db.Quick.PingContext(ctx) == nil {
			continue
		}
		if err := db.local.Revive(ctx); err != nil && ctx.Err() == nil {
			db.Log.Error("cannot restart the built-in Postgres", "error", err)
		}
	}
}
