package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"deputy/agent"
	"deputy/agent/runbook"
	"deputy/cmd/deputy/config"
	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/policy"
)

type runbooksCmd struct {
	Add    runbooksAddCmd    `cmd:"" help:"Add Markdown, text and PDF files, or a folder of them. Adding a name again replaces it."`
	Search runbooksSearchCmd `cmd:"" help:"Find runbooks, best first."`
	List   runbooksListCmd   `cmd:"" help:"List the runbooks."`
	Remove runbooksRemoveCmd `cmd:"" help:"Remove a runbook by its name."`
}

// withKnowledge runs a command on an agent that does no work of its own.
func (g *globals) withKnowledge(ctx context.Context, run func(*agent.Agent) error) error {
	return g.withStore(ctx, func(c *config.Config, db *store.Store) error {
		parts, err := wire(c, db.Log)
		if err != nil {
			return err
		}
		parts.Agent.DB = db
		a, err := agent.New(parts.Agent)
		if err != nil {
			return err
		}
		return run(a)
	})
}

type runbooksAddCmd struct {
	Paths []string `arg:"" name:"path"`
}

func (runbooksAddCmd) Help() string { return "Example:\n\n\tdeputy runbooks add ./runbooks" }

func (c runbooksAddCmd) Run(ctx context.Context, g *globals) error {
	return g.withKnowledge(ctx, func(a *agent.Agent) error {
		var added, replaced, failed int
		files, err := a.AddRunbookFiles(ctx, policy.Operator, runbook.Gather(c.Paths...))
		if err != nil {
			return err
		}
		for _, file := range files {
			switch {
			case file.Error != "":
				failed++
				fmt.Fprintln(os.Stderr, redact.Text("deputy: "+file.Name+" was left out. "+file.Error))
			case file.Replaced:
				replaced++
			default:
				added++
			}
		}
		fmt.Printf("Runbooks: %d added, %d replaced, %d left out.\n", added, replaced, failed)
		if err := a.EmbedRunbooks(ctx); err != nil {
			fmt.Fprintln(os.Stderr, "deputy: search goes by words alone for now:", redact.Text(err.Error()))
		}
		if failed > 0 {
			return fmt.Errorf("%d of %d files were left out", failed, added+replaced+failed)
		}
		return nil
	})
}

type runbooksSearchCmd struct {
	Text  []string `arg:""`
	Limit int      `default:"10" help:"The most results."`
	JSON  bool     `help:"Print JSON."`
}

func (runbooksSearchCmd) Help() string {
	return "Example:\n\n\tdeputy runbooks search \"disk is filling up\" --json"
}

func (c runbooksSearchCmd) Run(ctx context.Context, g *globals) error {
	return g.withKnowledge(ctx, func(a *agent.Agent) error {
		found, err := a.SearchRunbooks(ctx, policy.Operator, strings.Join(c.Text, " "), c.Limit)
		if err != nil {
			return err
		} else if c.JSON {
			return printJSON(struct {
				Results []runbook.Result `json:"results"`
			}{found})
		} else if len(found) == 0 {
			fmt.Println("No runbook matches.")
		}
		for i, r := range found {
			fmt.Printf("%d. %s, section %s\n   %s\n", i+1, r.Name, r.Section, incident.Shorten(phrase.OneLine(r.Text), 160))
		}
		return nil
	})
}

type runbooksListCmd struct {
	JSON bool `help:"Print JSON."`
}

func (runbooksListCmd) Help() string { return "Example:\n\n\tdeputy runbooks list --json" }

func (c runbooksListCmd) Run(ctx context.Context, g *globals) error {
	return g.withKnowledge(ctx, func(a *agent.Agent) error {
		books, err := a.ListRunbooks(ctx, policy.Operator)
		if err != nil {
			return err
		} else if c.JSON {
			return printJSON(books)
		}
		table := newTable("NAME", "SECTIONS", "CHECKS", "TITLE")
		for _, b := range books {
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", b.Name, b.Sections, map[bool]string{true: "yes", false: "no"}[b.Checks], b.Title)
		}
		return table.Flush()
	})
}

type runbooksRemoveCmd struct {
	Name string `arg:""`
}

func (runbooksRemoveCmd) Help() string { return "Example:\n\n\tdeputy runbooks remove disk-full.md" }

func (c runbooksRemoveCmd) Run(ctx context.Context, g *globals) error {
	return g.withKnowledge(ctx, func(a *agent.Agent) error {
		err := a.RemoveRunbook(ctx, policy.Operator, c.Name)
		if err == nil {
			fmt.Println("Removed " + c.Name + ".")
		}
		return err
	})
}
