package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	"deputy/agent/logs"
	"deputy/internal/redact"
)

type logsCmd struct {
	File *os.File `arg:"" help:"A log file, or - for standard input."`
	JSON bool     `help:"Print JSON: patterns, each with template and lines."`
}

func (logsCmd) Help() string { return "Example:\n\n\tkubectl logs deploy/checkout | deputy logs -" }

func (c logsCmd) Run() error {
	defer c.File.Close()
	patterns, err := logs.Read(c.File)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File.Name(), err)
	}
	for i, p := range patterns {
		patterns[i].Template, patterns[i].Sample = redact.Text(p.Template), redact.Text(p.Sample)
	}
	out := bufio.NewWriter(os.Stdout)
	if c.JSON {
		encoder := json.NewEncoder(out) // not indented: that would take a line for each line number
		encoder.SetEscapeHTML(false)
		return cmp.Or(encoder.Encode(struct {
			Patterns []logs.Pattern `json:"patterns"`
		}{append([]logs.Pattern{}, patterns...)}), out.Flush())
	}
	if len(patterns) == 0 {
		fmt.Fprintln(out, "There are no log lines in", c.File.Name())
	}
	for _, p := range patterns {
		fmt.Fprintf(out, "%8d  %s\n", p.Count, p.Template)
	}
	return out.Flush()
}
