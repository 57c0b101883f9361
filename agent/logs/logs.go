// Package logs groups raw log lines into patterns, and compares the patterns
// before a moment with those after it. It has no settings and does no I/O of its own.
//
// One pass over a line masks what looks like a value and hashes the rest into a
// shape. Shapes are few, so the slower step works on them alone: it joins those
// that differ only in a word that behaves like a value, such as a user's name.
package logs

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Pattern is a group of lines that one statement in a program wrote.
type Pattern struct {
	Template string `json:"template"` // <*> stands for a value
	// Lines count from 1. A stack trace's lines belong to the entry that they follow.
	Lines  []int  `json:"lines"`
	Count  int    `json:"count"`           // entries
	Sample string `json:"sample"`          // the first entry's message
	Level  string `json:"level,omitempty"` // in lower case, if the line names one
	// Alarming says that the pattern reports an error, by its level or its words.
	Alarming bool `json:"alarming,omitempty"`
}

var jsonArray = regexp.MustCompile(`^\s*\[\s*\{\s*"`)

// Read groups the lines of a file, largest pattern first. Every line that is
// not blank is in exactly one pattern.
func Read(r io.Reader) ([]Pattern, error) {
	in := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 64<<10)
	var (
		g     grouper
		entry entry
		last  *shape
	)
	start, err := in.Peek(in.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if jsonArray.Match(start) {
		return nil, errors.New("it is one JSON array. Put each entry on a line of its own, as jq -c '.[]' does")
	}
	end := byte('\n')
	if !slices.Contains(start, end) && slices.Contains(start, '\r') {
		end = '\r'
	}
	for n := 1; ; n++ {
		line, err := in.ReadString(end)
		switch line = strings.TrimRight(plain(line), " \t\r\n"); {
		case line == "":
		case entry.continues(line):
			last.lines = append(last.lines, n)
		default:
			last = g.add(line, n)
		}
		if errors.Is(err, io.EOF) {
			return g.patterns(), nil
		} else if err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
	}
}

// Group is Read for entries that are already apart. Lines holds positions in entries, from 1.
func Group(entries []string) []Pattern {
	var g grouper
	for i, text := range entries {
		if text = strings.TrimSpace(text); text != "" {
			head, _, _ := strings.Cut(text, "\n")
			g.add(head, i+1)
		}
	}
	return g.patterns()
}

// A shape is the lines whose words are the same once values are masked.
type shape struct {
	text   string // of the first line
	tokens []token
	lines  []int
	count  int
}

type grouper struct {
	byHash  map[uint64]*shape
	shapes  []*shape
	scratch []token
}

func (g *grouper) add(line string, n int) *shape {
	text := message(line)
	g.scratch = tokenize(text, g.scratch[:0])
	key := hashOf(g.scratch)
	s := g.byHash[key]
	if s == nil {
		if g.byHash == nil {
			g.byHash = map[uint64]*shape{}
		}
		s = &shape{text: strings.Clone(text[:min(len(text), maxText)]), tokens: slices.Clone(g.scratch)}
		g.byHash[key] = s
		g.shapes = append(g.shapes, s)
	}
	s.lines = append(s.lines, n)
	s.count++
	return s
}

func (g *grouper) patterns() []Pattern {
	shapes := join(g.shapes)
	patterns := make([]Pattern, len(shapes))
	for i, s := range shapes {
		slices.Sort(s.lines)
		patterns[i] = Pattern{
			Template: strings.ToValidUTF8(s.template(), "\uFFFD"),
			Lines:    s.lines,
			Count:    s.count,
			Sample:   strings.ToValidUTF8(s.text, "\uFFFD"),
			Level:    s.level(),
			Alarming: s.alarming(),
		}
	}
	slices.SortFunc(patterns, func(a, b Pattern) int {
		return cmp.Or(len(b.Lines)-len(a.Lines), a.Lines[0]-b.Lines[0])
	})
	return patterns
}

func (s *shape) template() string {
	var b strings.Builder
	at, end := 0, len(s.text)
	for _, t := range s.tokens {
		if t.hash == value {
			b.WriteString(s.text[at:t.start])
			b.WriteString("<*>")
			at = int(t.end)
		}
	}
	if len(s.tokens) >= maxTokens {
		end = int(s.tokens[len(s.tokens)-1].end)
	}
	return strings.TrimSpace(b.String() + s.text[at:end])
}
