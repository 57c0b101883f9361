// Package runbook holds what a team has written down: it splits files at their
// headings, indexes and searches them in Postgres, and runs the checks in their
// front matter. It knows nothing of roles; the agent authorises.
package runbook

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
)

const (
	// MaxSize is the most that one runbook holds, in bytes.
	MaxSize = 10 << 20
	// maxSection keeps a section short enough to cite and to embed.
	maxSection     = 2000
	maxHeadings    = 100_000
	maxFrontMatter = 64 << 10
)

// A Book is a parsed, masked runbook.
type Book struct {
	Name, Title string
	// Alerts are the names of further alerts that select it.
	Alerts   []string
	Sections []Section
	Checks   *Checks
}

// A Section is the text under one heading, or a part of it.
type Section struct {
	Heading string `json:"heading"`
	Text    string `json:"text"`
}

// A PDFReader turns a PDF into Markdown.
type PDFReader func(ctx context.Context, data []byte) (string, error)

func extension(name string) string { return strings.ToLower(path.Ext(name)) }

// Readable reports whether a file's name says that it is Markdown, text or PDF.
func Readable(name string) bool {
	return slices.Contains([]string{".md", ".markdown", ".mdx", ".txt", ".text", ".pdf"}, extension(name))
}

// Parse reads a file. Its refusals do not repeat the name.
func Parse(ctx context.Context, name string, data []byte, readPDF PDFReader) (Book, error) {
	b := Book{Name: name}
	if name == "" || len(name) > 500 || !utf8.ValidString(name) || strings.ContainsAny(name, "\x00\n") {
		return b, incident.Invalid("A runbook's name is one line of 1 to 500 bytes.")
	}
	content, err := decode(ctx, name, data, readPDF)
	if err != nil {
		return b, err
	}
	if content, err = b.cutFrontMatter(content); err != nil {
		return b, err
	}
	if strings.Count(content, "\n#")+strings.Count(content, "\n=") > maxHeadings {
		return b, incident.Invalid("It has over 100,000 headings. Split it into smaller files.")
	}
	b.split([]byte(redact.Text(content)))
	if len(b.Sections) == 0 && b.Checks == nil {
		return b, incident.Invalid("It holds no text. A scanned PDF needs OCR first.")
	}
	b.Title = oneLine(cmp.Or(b.Title, stem(name)))
	if len(b.Sections) == 0 {
		b.Sections = []Section{{Heading: b.Title, Text: b.Title}}
	}
	for i := range b.Sections {
		b.Sections[i].Heading = cmp.Or(b.Sections[i].Heading, b.Title)
	}
	return b, nil
}

func decode(ctx context.Context, name string, data []byte, readPDF PDFReader) (string, error) {
	switch {
	case len(data) > MaxSize:
		return "", incident.Invalid("It is over 10 MiB. Split it into smaller files.")
	case extension(name) == ".pdf" && readPDF != nil:
		return readPDF(ctx, data)
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 || bytes.HasPrefix(decoded, []byte("%PDF-")) {
		return "", incident.Invalid("It is not text. A runbook is Markdown, plain text, or a PDF whose name ends in .pdf.")
	} else if _, valid, err := transform.Bytes(encoding.UTF8Validator, decoded); err != nil {
		return "", incident.Invalid("Line %d is not UTF-8. Save the file as UTF-8.", bytes.Count(decoded[:valid], []byte("\n"))+1)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(decoded)), nil
}

var (
	frontMatter = regexp.MustCompile(`^\s*---[ \t]*\n((?s:.*?)\n)(?:---|\.\.\.)[ \t]*(?:\n|$)`)
	checksKey   = regexp.MustCompile(`(?im)^[ \t]*checks[ \t]*:`)
)

// cutFrontMatter ignores the keys of other tools, such as a site generator's, but is strict about checks and alerts.
func (b *Book) cutFrontMatter(content string) (string, error) {
	start := content[:min(len(content), maxFrontMatter)]
	m := frontMatter.FindStringSubmatch(start)
	if m == nil && strings.HasPrefix(strings.TrimSpace(start), "---") && checksKey.MatchString(start) {
		return "", incident.Invalid("Its front matter has no closing --- within 64 KiB.")
	} else if m == nil {
		return content, nil
	}
	var front struct {
		Title  string               `yaml:"title"`
		Alerts yaml.Node            `yaml:"alerts"`
		Checks *Checks              `yaml:"checks"`
		Other  map[string]yaml.Node `yaml:",inline"`
	}
	decoder := yaml.NewDecoder(strings.NewReader("\n" + m[1])) // so that an error's line is the file's
	decoder.KnownFields(true)
	err := decoder.Decode(&front)
	switch wanted := checksKey.MatchString(m[1]); {
	case err != nil && (wanted || strings.Contains("\n"+m[1], "\nalerts:")):
		return "", incident.Invalid("Its front matter is wrong: %s", oneLine(err.Error()))
	case err != nil:
		return content, nil //nolint:nilerr // it is a rule above the first paragraph
	case wanted && front.Checks == nil:
		return "", incident.Invalid("Its checks are empty or misplaced. Write checks: in lower case, at the start of a line.")
	}
	for _, alert := range append(front.Alerts.Content, &front.Alerts) {
		b.Alerts = append(b.Alerts, strings.Split(alert.Value, ",")...)
	}
	if b.Title, b.Checks = redact.Text(front.Title), front.Checks; b.Checks != nil {
		if _, err := b.Checks.Compile(); err != nil {
			return "", err
		}
	}
	return content[len(m[0]):], nil
}

var (
	underline = regexp.MustCompile(`^[ \t]*(=+|-+)[ \t]*(\n|$)`)
	// Only what makes or hides a heading is parsed. Nested lists, quotes and inline markup can take quadratic time.
	markdown = parser.NewParser(parser.WithBlockParsers(
		util.Prioritized(parser.NewSetextHeadingParser(), 1), util.Prioritized(parser.NewCodeBlockParser(), 2),
		util.Prioritized(parser.NewATXHeadingParser(), 3), util.Prioritized(parser.NewFencedCodeBlockParser(), 4),
		util.Prioritized(parser.NewParagraphParser(), 5)))
)

func (b *Book) split(source []byte) {
	heading, from := "", 0
	for n := markdown.Parse(text.NewReader(source)).FirstChild(); n != nil; n = n.NextSibling() {
		h, ok := n.(*ast.Heading)
		if !ok || h.Lines().Len() == 0 {
			continue
		}
		start, stop := h.Lines().At(0).Start, h.Lines().At(h.Lines().Len()-1).Stop
		if stop-start > 300 || h.Lines().Len() > 1 {
			continue // a paragraph or a list above a rule
		}
		b.add(heading, string(source[from:max(from, bytes.LastIndexByte(source[:start], '\n')+1)]))
		heading = oneLine(string(source[start:stop]))
		rest := source[stop:]
		if source[stop-1] != '\n' {
			_, rest, _ = bytes.Cut(rest, []byte("\n"))
		}
		from = len(source) - len(rest) + len(underline.Find(rest[:min(len(rest), 400)]))
		if b.Title == "" && h.Level == 1 && len(b.Sections) == 0 {
			b.Title = heading
		}
	}
	b.add(heading, string(source[from:]))
	if len(b.Sections) == 0 {
		b.add(heading, heading)
	}
}

// add cuts a long section at a paragraph, or else at a line or a word.
func (b *Book) add(heading, body string) {
	for body = strings.TrimSpace(body); body != ""; {
		end := len(body)
		if end > maxSection {
			for end = maxSection; !utf8.RuneStart(body[end]); {
				end--
			}
			for _, gap := range []string{"\n\n", "\n", " "} {
				if i := strings.LastIndex(body[:end], gap); i > maxSection/3 {
					end = i
					break
				}
			}
		}
		b.Sections, body = append(b.Sections, Section{heading, strings.TrimSpace(body[:end])}), strings.TrimSpace(body[end:])
	}
}

func oneLine(s string) string { return incident.Shorten(phrase.OneLine(s), 300) }

// bare is a path without its type. A folder's front page goes by the folder's name.
func bare(name string) string {
	if name = path.Clean(name); Readable(name) || extension(name) == ".html" {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	if folder, file := path.Split(name); len(folder) > 1 && slices.Contains([]string{"readme", "index", "_index"}, strings.ToLower(file)) {
		return path.Clean(folder)
	}
	return name
}

// stem is what a file's name says of its subject.
func stem(name string) string { return path.Base(bare(name)) }

// qualified is the stem with the folder that holds it, which tells namesakes apart.
func qualified(name string) string { return path.Base(path.Dir(bare(name))) + " " + stem(name) }
