package main

import (
	"context"
	"log/slog"

	"deputy/cmd/deputy/config"
	"deputy/internal/localdb"
	"deputy/internal/store"
)

type globals struct {
	Config string `help:"The configuration file. Default: ./deputy.yaml, if there is one." env:"DEPUTY_CONFIG" placeholder:"FILE" short:"c"`
}

// A database is the store, with the built-in Postgres behind it if none is configured.
type database struct {
	*store.Store
	url   string
	local *localdb.Server
}

// reach finds the database, or starts the built-in one, and leaves its schema as it is.
func reach(ctx context.Context, c *config.Config) (db database, err error) {
	if db.url = c.DatabaseURL.Reveal(); db.url == "" {
		if db.local, err = localdb.Open(ctx, localdb.Options{Dir: c.DataDir}); err == nil {
			db.url = db.local.URL("postgres")
		}
	}
	return db, err
}

func openDatabase(ctx context.Context, c *config.Config, log *slog.Logger) (database, error) {
	db, err := reach(ctx, c)
	if err != nil {
		return db, err
	}
	if db.Store, err = store.Open(ctx, db.url, new(store.Clock), log); err != nil {
		db.close()
	}
	return db, err
}

func (db database) close() {
	if db.Store != nil {
		db.Close()
	}
	if db.local != nil {
		if err := db.local.Close(); err != nil {
			newLog(slog.LevelError).Error("cannot stop the built-in Postgres", "error", err)
		}
	}
}

// withAddress runs a command that must find the database unmigrated. It works while serve is running.
func (g *globals) withAddress(ctx context.Context, run func(c *config.Config, url string) error) error {
	c, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	db, err := reach(ctx, c)
	if err != nil {
		return err
	}
	defer db.close()
	return run(c, db.url)
}

// withStore is withAddress for a command that needs the store.
func (g *globals) withStore(ctx context.Context, run func(*config.Config, *store.Store) error) error {
	return g.withAddress(ctx, func(c *config.Config, url string) error {
		db, err := store.Open(ctx, url, new(store.Clock), newLog(slog.LevelWarn))
		if err != nil {
			return err
		}
		defer db.Close()
		return run(c, db)
	})
}
