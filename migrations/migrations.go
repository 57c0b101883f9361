// Package migrations holds the schema. A released migration is never edited.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"math"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"
)

//go:embed *.sql
var files embed.FS

// Up brings a database to the latest schema. Replicas may call it together.
func Up(ctx context.Context, db *sql.DB) error { return UpTo(ctx, db, math.MaxInt64) }

// UpTo stops at a version.
func UpTo(ctx context.Context, db *sql.DB, version int64) error {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithSessionLocker(locker),
		goose.WithTableName("deputy_migrations"),
		goose.WithGoMigrations(goose.NewGoMigration(1, &goose.GoFunc{RunDB: river}, nil)))
	if err != nil {
		return err
	}
	if _, err := provider.UpTo(ctx, version); err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err == nil && stored > known {
		return fmt.Errorf("the schema is at version %d and this Deputy knows %d; run a newer Deputy", stored, known)
	}
	return err
}

// river's own migrations cannot share a transaction. The version is pinned, so
// that upgrading the library changes no schema by itself.
func river(ctx context.Context, db *sql.DB) error {
	migrator, err := rivermigrate.New(riverdatabasesql.New(db), nil)
	if err != nil {
		return err
	}
	done, err := migrator.ExistingVersions(ctx)
	if err != nil || len(done) >= riverVersion {
		return err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{TargetVersion: riverVersion})
	return err
}

const riverVersion = 8
