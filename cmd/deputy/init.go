package main

import (
	"cmp"
	"context"
	"os"

	"deputy/cmd/deputy/starter"
)

type initCmd struct {
	starter.Answers
	Yes bool `short:"y" help:"Ask nothing, as when there is no terminal."`
}

func (initCmd) Help() string {
	return "Asks for what the flags leave out. It replaces no file, and Deputy starts read-only.\n\nExample:\n\n\tdeputy init\n" +
		"\tdeputy init --yes --chat slack --channel C0123456789 --team-of-one"
}

func (c initCmd) Run(ctx context.Context, g *globals) error {
	file := cmp.Or(g.Config, "deputy.yaml")
	if err := cmp.Or(c.Check(), starter.Vacant(file)); err != nil {
		return err
	}
	if !c.Yes && interactive() {
		if err := c.Interview(os.Stdout, func(question string, secret bool) (string, bool) {
			if secret {
				return askSecret(ctx, question)
			}
			return ask(ctx, question)
		}); err != nil {
			return err
		}
	}
	return starter.Write(os.Stdout, c.Answers, file)
}
