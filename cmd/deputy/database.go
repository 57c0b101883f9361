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
	local *localdb.Server
}

func openDatabase(ctx context.Context, c *config.Config, log *slog.Logger) (db database, err error) {
	url := c.DatabaseURL.Reveal()
	if url == "" {
		if db.local, err = localdb.Open(ctx, localdb.Options{Dir: c.DataDir}); err != nil {
			return db, err
		}
		url = db.local.URL("postgres")
	}
	if db.Store, err = store.Open(ctx, url, new(store.Clock), log); err != nil && db.local != nil {
		_ = db.local.Close()
	}
	return db, err
}

func (db database) close() {
	db.Close()
	if db.local != nil {
		if err := db.local.Close(); err != nil {
			db.Log.Error("cannot stop the built-in Postgres", "error", err)
		}
	}
}

// withStore runs a command that needs the database. It works while serve is running.
func (g *globals) withStore(ctx context.Context, run func(*config.Config, *store.Store) error) error {
	c, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	db, err := openDatabase(ctx, c, newLog(slog.LevelWarn))
	if err != nil {
		return err
	}
	defer db.close()
	return run(c, db.Store)
}
