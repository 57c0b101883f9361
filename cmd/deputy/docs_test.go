package main

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"deputy/bot"
	"deputy/cmd/deputy/config"
	"deputy/internal/rig"
	"deputy/internal/rig/pgtest"
	"deputy/internal/store"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// read returns the text of the project's files whose names end in suffix, by path.
func read(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(rig.Root(t), func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, suffix) && !strings.Contains(path, "testdata") {
			var text []byte
			text, err = os.ReadFile(path)
			files[path] = string(text)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("no %s files: %v", suffix, err)
	}
	return files
}

func joined(files map[string]string) string {
	var all strings.Builder
	for _, text := range files {
		all.WriteString(text)
	}
	return all.String()
}

var (
	sample    = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	otherYAML = regexp.MustCompile(`^(# \S+\.\w+|---)`)
)

func TestEveryConfigurationSampleLoads(t *testing.T) {
	db, dir := pgtest.Store(t, pgtest.URL(t), new(store.Clock)), t.TempDir()
	kubeconfig := `{"current-context": "c", "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}], "contexts": [{"name": "c", "context": {"cluster": "c"}}]}`
	if err := os.WriteFile(filepath.Join(dir, "kubeconfig"), []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	load := func(text string) error {
		c, err := config.Parse([]byte(text), dir, func(name string) (string, bool) {
			for _, kind := range [][2]string{{"DATABASE_URL", "postgres://db.example.com/x"}, {"READER_URL", "postgres://db.example.com/x"},
				{"URL", "https://example.com"}, {"SLACK_BOT_TOKEN", "xoxb-1"}, {"SLACK_APP_TOKEN", "xapp-1"}} {
				if strings.HasSuffix(name, kind[0]) {
					return kind[1], true
				}
			}
			return "a-value-for-" + name, true
		})
		if err != nil {
			return err
		}
		if k := c.Production.Sources.Kubernetes; k != nil {
			k.Kubeconfig, k.Context = filepath.Join(dir, "kubeconfig"), ""
		}
		parts, err := wire(c, slog.New(slog.DiscardHandler))
		if parts.Agent.DB = db; err == nil {
			_, err = bot.New(parts)
		}
		return err
	}
	loaded := 0
	for path, page := range read(t, ".md") {
		for _, block := range sample.FindAllStringSubmatch(page, -1) {
			if otherYAML.MatchString(block[1]) && !strings.HasPrefix(block[1], "# deputy.yaml") {
				continue
			}
			if loaded++; load(block[1]) != nil {
				t.Errorf("%s: %v, in:\n%s", filepath.Base(path), load(block[1]), block[1])
			}
		}
	}
	if loaded < 20 {
		t.Errorf("only %d samples were found", loaded)
	}
}

func TestEverySettingIsInTheDocs(t *testing.T) {
	docs, seen := joined(read(t, ".md")), map[reflect.Type]bool{}
	var walk func(reflect.Type)
	walk = func(of reflect.Type) {
		if seen[of] {
			return
		}
		switch seen[of] = true; of.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			walk(of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				tag, tagged := field.Tag.Lookup("yaml")
				if key, _, _ := strings.Cut(tag, ","); tagged && key != "-" {
					if walk(field.Type); key != "" && !regexp.MustCompile(`\b`+key+"[:`.]").MatchString(docs) {
						t.Errorf("no page names %s of %s", key, of)
					}
				}
			}
		}
	}
	walk(reflect.TypeFor[config.Config]())
}

func TestTheDocsNameOnlyWhatExists(t *testing.T) {
	tests := joined(read(t, "_test.go"))
	link, test := regexp.MustCompile(`\]\(([^):#]+)[)#]`), regexp.MustCompile("`(Test\\w+)`")
	for path, page := range read(t, ".md") {
		for _, m := range link.FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), m[1])); err != nil {
				t.Errorf("%s links to %s", filepath.Base(path), m[1])
			}
		}
		for _, m := range test.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(tests, "func "+m[1]+"(") {
				t.Errorf("%s names %s", filepath.Base(path), m[1])
			}
		}
	}
}
