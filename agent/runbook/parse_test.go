package runbook

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"deputy/internal/incident"
	"deputy/tools"
)

const sample = "---\nweight: 20\nalerts: DiskFull, Inodes\n---\n# Disk\n\nIt fills.\n\n## Steps ##\n\n```sh\n# not a heading\n```\n\nLater\n-----\nMail a@example.com."

func TestAFileIsSplitAtHeadingsHoweverItWasSaved(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for _, saved := range []string{sample, "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "\n\n" + sample + "\n\n", wide, strings.ReplaceAll(sample, " ", "\u00a0")} {
		b, err := Parse(t.Context(), "a.MD", []byte(saved), nil)
		must(t, err)
		if len(b.Sections) != 3 || b.Title != "Disk" || b.Sections[1] != (Section{"Steps", "```sh\n# not a heading\n```"}) || b.Sections[2].Heading != "Later" ||
			!strings.HasPrefix(b.Sections[2].Text, "Mail [email:") || !reflect.DeepEqual([]string(Keys(b.Alerts...)), []string{"diskfull", "inodes"}) {
			t.Errorf("got %+v", b)
		}
	}
}

func TestSplittingLosesNoWord(t *testing.T) {
	pieces := []string{"word ", "\n", "\n\n", "\n# Head\n", "\n```\n", "\n===\n", "\n#\n", "> ", "- ", strings.Repeat("é", 1500) + " "}
	rapid.Check(t, func(t *rapid.T) {
		content := "start\n\n" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 30).Draw(t, "pieces"), "")
		b, err := Parse(t.Context(), "a.md", []byte(content), nil)
		if err != nil {
			t.Fatal(err)
		}
		var all string
		for _, s := range b.Sections {
			if all += s.Text; len(s.Text) > maxSection || !utf8.ValidString(s.Text) {
				t.Fatalf("a section is %q", s.Text)
			}
		}
		if strings.Count(all, "é") != strings.Count(content, "é") {
			t.Fatalf("text was lost: %+v", b.Sections)
		}
	})
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	checks := func(yaml string) string { return "---\nchecks:\n  " + yaml + "\n---\ntext" }
	for content, want := range map[string]string{
		strings.Repeat("a", MaxSize+1): "over 10 MiB", "PK\x03\x04\x00": "not text", " \n": "no text", "a\ncaf\xe9 b": "Line 2 is not UTF-8", strings.Repeat("# a\n", 2*maxHeadings): "100,000 headings", "---\nchecks:\n  when: x\n": "no closing",
		checks("finding: []"): "line 3", "---\ntitle: a: b\nalerts: X\n---\ntext": "front matter is wrong", checks("findings: [{if: '1 +', service: s, cause: c}]"): "finding 1",
		checks("findings: [{if: 'true', service: s, cause: c, action: a, with: {id: text}}]"):  "undeclared reference to 'text'",
		checks("findings: [{if: 'true', service: s, cause: c, action: a, verify: {read: r}}]"): `no read called "r"`,
	} {
		if _, err := Parse(t.Context(), "a.md", []byte(content), nil); incident.CodeOf(err) != incident.CodeInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFilesWithOneNameKeepTheirPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.CopyFS(".", fstest.MapFS{"a/disk.md": {}, "b/disk.md": {}, "b/c.TXT": {}, "b/lag/README.md": {}, ".git/x.md": {}, "logo.png": {}}))
	for paths, want := range map[string]string{
		".":                     "a/disk.md c.TXT b/disk.md b/lag/README.md",
		"a b":                   "a/disk.md c.TXT b/disk.md lag/README.md",
		"a/disk.md ./b/disk.md": "a/disk.md b/disk.md",
		"a a/disk.md":           "disk.md",
	} {
		var got []string
		for _, f := range Gather(strings.Fields(paths)...) {
			_, err := f.Read()
			must(t, err)
			got = append(got, f.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q", paths, got)
		}
	}
}

func TestChecksKeepLongIDsAndNameWhatTheyCannotJudge(t *testing.T) {
	p, err := Checks{When: `kind == "ticket"`, Values: map[string]string{"n": `#(\d+)`},
		Reads:    []Read{{As: "order", Tool: "order", With: map[string]string{"id": "values.n"}}},
		Findings: []Finding{{If: "order.total > 9.5", Service: "s", Cause: "{order.id} is large", Action: "a", With: map[string]string{"id": "order.id"}}}}.Compile()
	must(t, err)
	run := func(text, record string, err error) Outcome {
		return p.Run(Facts{Kind: "ticket", Text: text}, func(Call) (tools.Result, error) { return tools.Result{Data: json.RawMessage(record)}, err })
	}
	if o := run("#7", `{"id":9007199254740993,"total":10}`, nil); o.Found == nil || o.Found.With["id"] != "9007199254740993" || o.Calls[0].Args["id"] != "7" {
		t.Errorf("got %+v", o)
	}
	if o := run("#7", `{"sum":10}`, nil); o.Found != nil || len(o.Doubts) != 1 {
		t.Errorf("a renamed field gave %+v", o)
	}
	for _, o := range []Outcome{run("#7", `null`, nil), run("#7", ``, errors.New("down")), run("no number", ``, nil)} {
		if o.Found != nil || len(o.Doubts) > 0 {
			t.Errorf("with no record, got %+v", o)
		}
	}
}
