package main

import (
	"context"
	"fmt"
	"strings"

	"deputy/agent"
	"deputy/agent/memory"
	"deputy/internal/phrase"
	"deputy/policy"
)

type lessonsCmd struct {
	List    lessonsListCmd    `cmd:"" help:"List lessons, newest first."`
	Add     lessonsAddCmd     `cmd:"" help:"Write down a lesson."`
	Retract lessonsRetractCmd `cmd:"" help:"Keep a lesson from being recalled."`
}

type lessonsListCmd struct {
	Env       string `placeholder:"E" help:"Only this environment's."`
	Service   string `placeholder:"S" help:"Only this service's."`
	Retracted bool   `help:"Include the retracted ones."`
	Before    int64  `placeholder:"N" help:"Only those older than this lesson."`
	Limit     int    `default:"50" help:"The most to list, up to 500."`
	JSON      bool   `help:"Print JSON."`
}

func (lessonsListCmd) Help() string { return "Example:\n\n\tdeputy lessons list --service checkout" }

func (c lessonsListCmd) Run(ctx context.Context, g *globals) error {
	return g.withKnowledge(ctx, func(a *agent.Agent) error {
		found, err := a.Lessons(ctx, policy.Operator, memory.Filter{Env: c.Env, Service: c.Service, Retracted: c.Retracted, Before: c.Before, Limit: c.Limit})
		if err != nil {
			return err
		} else if c.JSON {
			return printJSON(found)
		}
		table := newTable("N", "ENV", "SERVICE", "LESSON")
		for _, l := range found {
			text := phrase.OneLine(l.String())
			if l.RetractedBy != "" {
				text = "(retracted by " + l.RetractedBy + ") " + text
			}
			fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", l.ID, l.Env, l.Service, text)
		}
		return table.Flush()
	})
}

type lessonsAddCmd struct {
	Text    []string `arg:""`
	Env     string   `placeholder:"E" help:"Default: the one that the text names, else production."`
	Service string   `placeholder:"S" help:"Default: the first that the text names, else any."`
}

func (lessonsAddCmd) Help() string {
	return "Example:\n\n\tdeputy lessons add --service checkout \"Errors after a failover clear once the pool is recycled\""
}

func (c lessonsAddCmd) Run(ctx context.Context, g *globals) error {
	return g.withKnowledge(ctx, func(a *agent.Agent) error {
		l, err := a.AddLesson(ctx, policy.Operator, agent.Advice{Text: strings.Join(c.Text, " "), Env: c.Env, Service: c.Service})
		if err == nil {
			fmt.Printf("Added lesson %d in %s.\n", l.ID, l.Env)
		}
		return err
	})
}

type lessonsRetractCmd struct {
	N int64 `arg:"" help:"The lesson's number."`
}

func (lessonsRetractCmd) Help() string { return "Example:\n\n\tdeputy lessons retract 17" }

func (c lessonsRetractCmd) Run(ctx context.Context, g *globals) error {
	return g.withKnowledge(ctx, func(a *agent.Agent) error {
		err := a.RetractLesson(ctx, policy.Operator, c.N)
		if err == nil {
			fmt.Printf("Retracted lesson %d.\n", c.N)
		}
		return err
	})
}
