package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"deputy/bot"
	"deputy/cmd/deputy/config"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

type tokensCmd struct {
	Create tokensCreateCmd `cmd:"" help:"Print a new API token for a person. It is shown only this once."`
	List   tokensListCmd   `cmd:"" help:"List tokens, without their secrets."`
	Revoke tokensRevokeCmd `cmd:"" help:"End a token at once, or all of a person's."`
}

type tokensCreateCmd struct {
	Name  string `arg:"" help:"The person whose roles it uses."`
	Write bool   `help:"Let it change things. Default: read-only."`
	Days  uint16 `default:"90" help:"How long it lasts."`
	Label string `help:"What it is for."`
}

func (tokensCreateCmd) Help() string {
	return "Example:\n\n\tTOKEN=$(deputy tokens create dana --write --label deploys)"
}

func (c tokensCreateCmd) Run(ctx context.Context, g *globals) error {
	return g.withPeople(ctx, "", func(p policy.People) error {
		t, secret, err := p.CreateToken(ctx, policy.Operator, policy.Token{Person: c.Name, Write: c.Write, Label: c.Label}, time.Duration(c.Days)*24*time.Hour)
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "Token %d is %s's, has %s access, and expires on %s.\n", t.ID, t.Person, t.Access(), t.ExpiresAt.Format(time.DateOnly))
		fmt.Println(secret)
		return nil
	})
}

type tokensListCmd struct {
	JSON bool `help:"Print JSON."`
}

func (tokensListCmd) Help() string { return "Example:\n\n\tdeputy tokens list" }

func (c tokensListCmd) Run(ctx context.Context, g *globals) error {
	return g.withPeople(ctx, "", func(p policy.People) error {
		tokens, err := p.Tokens(ctx, policy.Operator)
		if err != nil {
			return err
		} else if c.JSON {
			return printJSON(tokens)
		}
		table := newTable("NUMBER", "PERSON", "ACCESS", "STATE", "LABEL")
		for _, t := range tokens {
			state := "expires " + t.ExpiresAt.Format(time.DateOnly)
			if !t.RevokedAt.IsZero() {
				state = "revoked " + t.RevokedAt.Format(time.DateOnly)
			} else if t.ExpiresAt.Before(p.DB.Now()) {
				state = "expired " + t.ExpiresAt.Format(time.DateOnly)
			}
			fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", t.ID, t.Person, t.Access(), state, t.Label)
		}
		return table.Flush()
	})
}

type tokensRevokeCmd struct {
	Which string `arg:"" help:"A token's number, the token itself, or a person's name."`
}

func (tokensRevokeCmd) Help() string { return "Example:\n\n\tdeputy tokens revoke 3" }

func (c tokensRevokeCmd) Run(ctx context.Context, g *globals) error {
	return g.withPeople(ctx, "", func(p policy.People) error {
		ids, err := p.RevokeTokens(ctx, policy.Operator, c.Which)
		if err != nil {
			return err
		}
		for _, id := range ids {
			fmt.Printf("Revoked token %d.\n", id)
		}
		return nil
	})
}

type loginCmd struct {
	Name string `arg:"" help:"The person to sign in as."`
}

func (loginCmd) Help() string { return "Example:\n\n\tdeputy login dana" }

func (c loginCmd) Run(ctx context.Context, g *globals) error {
	return g.withStore(ctx, func(conf *config.Config, db *store.Store) error {
		code, err := policy.People{DB: db}.Invite(ctx, policy.Operator, c.Name)
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "This link works once, within %s:\n", incident.Span(policy.LinkLife))
		fmt.Println(bot.LoginLink(conf.Agent.PublicURL, conf.Listen, code))
		return nil
	})
}
