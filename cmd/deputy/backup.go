package main

import (
	"context"
	"fmt"
	"log/slog"

	"deputy/cmd/deputy/config"
	"deputy/internal/backup"
	"deputy/internal/store"
	"deputy/policy"
)

type backupCmd struct {
	File string `arg:"" help:"A new file, in pg_dump's custom format."`
}

func (backupCmd) Help() string { return "Example:\n\n\tdeputy backup deputy-monday.dump" }

func (c backupCmd) Run(ctx context.Context, g *globals) error {
	return g.withAddress(ctx, func(_ *config.Config, url string) error {
		if err := backup.Save(ctx, url, c.File); err != nil {
			return err
		}
		fmt.Println("Saved", c.File)
		return nil
	})
}

type restoreCmd struct {
	File string `arg:"" help:"A file that deputy backup wrote."`
}

func (restoreCmd) Help() string {
	return "Stop every replica first. Changes stay frozen afterwards, until an admin lifts the freeze.\n\nExample:\n\n\tdeputy restore deputy-monday.dump"
}

func (c restoreCmd) Run(ctx context.Context, g *globals) error {
	return g.withAddress(ctx, func(_ *config.Config, url string) error {
		if err := backup.Load(ctx, url, c.File); err != nil {
			return err
		}
		db, err := store.Open(ctx, url, new(store.Clock), newLog(slog.LevelWarn))
		if err != nil {
			return err
		}
		defer db.Close()
		// What was approved before the backup may have run after it, and must not run again.
		if err := policy.Freeze(ctx, db, policy.Operator, "", "the database was restored from a backup"); err != nil {
			return err
		}
		fmt.Println("Restored, with changes frozen: an action that ran after the backup is not on record, nor is a role that was revoked.\n" +
			"Start Deputy, check the open incidents and `deputy roles list`, and then have an admin send /incident unfreeze.")
		return nil
	})
}
