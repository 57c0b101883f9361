package localdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

// cacheDir is where downloaded programs are kept. Root's must be open to the account that Postgres runs as.
func cacheDir() string {
	if dir, err := os.UserCacheDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(dir, "deputy")
	}
	return "/var/cache/deputy"
}

// download fetches a build of Postgres, which the library checks against a pinned SHA-256, and returns its programs' folder.
func download(ctx context.Context, from embedded.DownloadProvider, major string) (string, error) {
	version := map[string]embedded.PostgresVersion{"15": embedded.V15, "16": embedded.V16, "17": embedded.V17, "18": embedded.V18}[cmp.Or(major, "18")]
	if version == "" {
		return "", errors.New("that version cannot be downloaded")
	}
	if err := os.MkdirAll(from.CacheDir, 0o755); err != nil {
		return "", err
	}
	slog.InfoContext(ctx, "Postgres is not installed, so Deputy is downloading it, once", "version", version, "to", from.CacheDir)
	got, err := from.Acquire(ctx, embedded.BinaryRequest{Version: version, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return "", fmt.Errorf("downloading it failed: %w", err)
	}
	return filepath.Join(got.Dir, "bin"), errors.Join(os.Chmod(filepath.Dir(got.Dir), 0o755), got.Release())
}

// obtain finds the programs on the machine, and downloads them only if there are none.
func obtain(ctx context.Context, major string) (string, error) {
	bin, missing := Programs(major)
	if missing == nil {
		return bin, nil
	}
	bin, err := download(ctx, embedded.DownloadProvider{CacheDir: cacheDir()}, major)
	if err != nil {
		return "", fmt.Errorf("%w (%w)", missing, err)
	}
	return bin, nil
}
