package localdb

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// ErrNoPostgres says that the machine has no Postgres server programs.
var ErrNoPostgres = errors.New("no Postgres programs found; install them (apt install postgresql, brew install postgresql) or set database_url")

var majorVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// Programs finds the folder that holds initdb and postgres. A data folder is
// tied to its major version, so one can be demanded.
func Programs(major string) (string, error) {
	var dirs []string
	if path, err := exec.LookPath("initdb"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/usr/libexec/postgresql*", "/opt/homebrew/opt/postgresql*/bin",
		"/usr/local/opt/postgresql*/bin", "/Applications/Postgres.app/Contents/Versions/*/bin", filepath.Join(cacheDir(), "postgresql-*", "*", "bin"),
	} {
		found, _ := filepath.Glob(pattern)
		slices.Reverse(found) // newest first
		dirs = append(dirs, found...)
	}
	if dir := firstWith(dirs, major); dir != "" {
		return dir, nil
	}
	if out, err := exec.Command("pg_config", "--bindir").Output(); err == nil {
		if dir := firstWith([]string{strings.TrimSpace(string(out))}, major); dir != "" {
			return dir, nil
		}
	}
	if major != "" {
		return "", fmt.Errorf("the data folder was made by Postgres %s, which is not installed; install it again", major)
	}
	return "", ErrNoPostgres
}

func firstWith(dirs []string, major string) string {
	for _, dir := range dirs {
		out, _ := exec.Command(filepath.Join(dir, "postgres"), "--version").Output()
		if m := majorVersion.FindSubmatch(out); m != nil && (major == "" || string(m[1]) == major) {
			return dir
		}
	}
	return ""
}
