package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	"deputy/policy"
)

type rolesCmd struct {
	Grant  grantCmd      `cmd:"" help:"Give a person a role."`
	Revoke revokeCmd     `cmd:"" help:"Take a role away. It stops counting at once, even for an approval already given."`
	List   listPeopleCmd `cmd:"" help:"List people, with their accounts and roles."`
}

type roleArgs struct {
	Name    string `arg:""`
	Role    string `arg:"" help:"responder, owner, admin, or a role that a policy rule names."`
	Service string `help:"Limit it to one service. Default: all."`
	Env     string `help:"Limit it to one environment. Default: all."`
}

// Validate keeps a script's unset variable from granting everything, and a second limit from replacing the first.
func (roleArgs) Validate(line *kong.Context) error {
	given := map[string]bool{}
	for _, part := range line.Path {
		if f := part.Flag; f != nil && (f.Name == "service" || f.Name == "env") {
			if given[f.Name] || strings.TrimSpace(fmt.Sprint(line.FlagValue(f))) == "" {
				return fmt.Errorf("--%s takes one name; leave it out for all, or run the command again for another", f.Name)
			}
			given[f.Name] = true
		}
	}
	return nil
}

func (a roleArgs) grant() policy.Grant {
	return policy.Grant{Role: a.Role, Env: a.Env, Service: a.Service}
}

type grantCmd struct{ roleArgs }

func (grantCmd) Help() string {
	return "Example:\n\n\tdeputy roles grant dana owner --service checkout --env production"
}

func (c grantCmd) Run(ctx context.Context, g *globals) error {
	return g.withPeople(ctx, fmt.Sprintf("%s is now %s.", c.Name, c.grant()), func(p policy.People) error {
		return p.Grant(ctx, policy.Operator, c.Name, c.grant())
	})
}

type revokeCmd struct{ roleArgs }

func (revokeCmd) Help() string { return "Example:\n\n\tdeputy roles revoke dana owner" }

func (c revokeCmd) Run(ctx context.Context, g *globals) error {
	return g.withPeople(ctx, fmt.Sprintf("%s is no longer %s.", c.Name, c.grant()), func(p policy.People) error {
		return p.Revoke(ctx, policy.Operator, c.Name, c.grant())
	})
}
