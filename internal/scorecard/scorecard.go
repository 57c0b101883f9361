// Package scorecard is the report of an evaluation. It is a file in the data
// folder, because an evaluation never touches the live database.
package scorecard

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const fileName = "eval.json"

// A Report is one run of `deputy eval`.
type Report struct {
	At time.Time `json:"at"`
	// Model is empty when the rules ran alone.
	Model  string  `json:"model,omitempty"`
	Suites []Suite `json:"suites"`
}

// A Suite is a set of cases, and how Deputy did on them.
type Suite struct {
	Name   string  `json:"name"`
	Cases  int     `json:"cases"`
	Scores []Score `json:"scores"`
	// Skipped says why the suite did not run.
	Skipped string `json:"skipped,omitempty"`
	// Misses say which cases went wrong, and how.
	Misses []string `json:"misses,omitempty"`
	Spent  Spent    `json:"spent"`
}

// Spent is what a suite took: the configured model's calls, and the time on the clock.
type Spent struct {
	Calls        int     `json:"calls"`
	InputTokens  int     `json:"input_tokens"`
	OutputTokens int     `json:"output_tokens"`
	Cost         float64 `json:"cost"`
	Seconds      float64 `json:"seconds"`
}

// A Score is one measure, of which more is better.
type Score struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Floor is the least value that passes. With 0 the score only informs.
	Floor  float64 `json:"floor"`
	Passed bool    `json:"passed"`
}

// Measure judges a value against its floor.
func Measure(name string, value, floor float64) Score {
	return Score{name, value, floor, value >= floor}
}

// Passed reports whether every score did.
func (s Suite) Passed() bool {
	return !slices.ContainsFunc(s.Scores, func(score Score) bool { return !score.Passed })
}

// Passed reports whether every suite did.
func (r Report) Passed() bool {
	return !slices.ContainsFunc(r.Suites, func(s Suite) bool { return !s.Passed() })
}

// Save replaces the report in a data folder. A reader never sees half of one.
func Save(dir string, r Report) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, fileName+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(append(text, '\n'))
	if err = errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(dir, fileName))
}

// Load returns the report in a data folder, or nil if there is none.
func Load(dir string) (*Report, error) {
	text, err := os.ReadFile(filepath.Join(dir, fileName))
	if dir == "" || errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := new(Report)
	if err := json.Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; run `deputy eval` again", fileName, err)
	}
	return r, nil
}
