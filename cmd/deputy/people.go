package main

import (
	"context"
	"fmt"
	"strings"

	"deputy/agent"
	"deputy/cmd/deputy/config"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

type peopleCmd struct {
	Add    peopleAddCmd    `cmd:"" help:"Register a person, or link more accounts to one."`
	Remove peopleRemoveCmd `cmd:"" help:"Take away a person's accounts, roles, tokens and sessions."`
	List   listPeopleCmd   `cmd:"" help:"List people, with their accounts and roles."`
}

func (g *globals) withPeople(ctx context.Context, done string, run func(policy.People) error) error {
	return g.withStore(ctx, func(c *config.Config, db *store.Store) error {
		// Only their names are needed, so a role can be revoked while a source's settings are wrong.
		all := []*agent.Environment{{Name: incident.Production, Aliases: c.Production.Aliases, Services: c.Production.Services}}
		for name, env := range c.Environments {
			all = append(all, &agent.Environment{Name: incident.EnvName(name), Aliases: env.Aliases, Services: env.Services})
		}
		err := run(policy.People{DB: db, Spell: agent.Spelling(all)})
		if err == nil && done != "" {
			fmt.Println(done)
		}
		return err
	})
}

type peopleAddCmd struct {
	Name    string   `arg:""`
	Slack   []string `placeholder:"TEAM/USER" help:"A Slack account. /incident whoami shows it."`
	Discord []string `placeholder:"USER" help:"A Discord user id."`
}

func (peopleAddCmd) Help() string {
	return "Example:\n\n\tdeputy people add dana --slack T012ABC/U034DEF --discord 1100000000000000002"
}

func (c peopleAddCmd) Run(ctx context.Context, g *globals) error {
	var identities []policy.Identity
	for platform, accounts := range map[string][]string{"slack": c.Slack, "discord": c.Discord} {
		for _, account := range accounts {
			id, err := policy.ParseIdentity(platform, account)
			if err != nil {
				return err
			}
			identities = append(identities, id)
		}
	}
	return g.withPeople(ctx, "Registered "+c.Name+".", func(p policy.People) error { return p.Add(ctx, policy.Operator, c.Name, identities...) })
}

type peopleRemoveCmd struct {
	Name string `arg:""`
}

func (peopleRemoveCmd) Help() string { return "Example:\n\n\tdeputy people remove dana" }

func (c peopleRemoveCmd) Run(ctx context.Context, g *globals) error {
	return g.withPeople(ctx, "Removed "+c.Name+".", func(p policy.People) error { return p.Remove(ctx, policy.Operator, c.Name) })
}

type listPeopleCmd struct {
	JSON bool `help:"Print JSON."`
}

func (listPeopleCmd) Help() string {
	return "Example:\n\n\tdeputy people list\n\tdeputy roles list --json"
}

func (c listPeopleCmd) Run(ctx context.Context, g *globals) error {
	return g.withPeople(ctx, "", func(p policy.People) error {
		people, err := p.List(ctx, policy.Operator)
		if err != nil {
			return err
		} else if c.JSON {
			return printJSON(people)
		}
		table := newTable("NAME", "ROLES", "ACCOUNTS")
		for _, person := range people {
			fmt.Fprintf(table, "%s\t%s\t%s\n", person.Name, person.Holdings(), strings.Trim(strings.ReplaceAll(fmt.Sprint(person.Identities), "--", ""), "[]"))
		}
		return table.Flush()
	})
}
