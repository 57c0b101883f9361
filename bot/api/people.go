package api

import (
	"context"

	"deputy/internal/incident"
	"deputy/policy"
)

const people = "People and roles"

// OfPerson is the path of a route about one person.
type OfPerson struct {
	Name string `path:"name"`
}

type peopleList struct {
	People []policy.Person `json:"people"`
}

type self struct {
	policy.Person
	Write bool `json:"write" doc:"Whether this token may change things"`
}

type newPerson struct {
	Name    string `json:"name"`
	Slack   string `json:"slack,omitempty" doc:"TEAM/USER"`
	Discord string `json:"discord,omitempty" doc:"A user id"`
}

type freezing struct {
	Env    string `json:"env,omitempty" doc:"The default is all"`
	Reason string `json:"reason,omitempty" maxLength:"300"`
}

func (s *API) peopleRoutes() {
	all := s.agent.People
	route(s, people, spec{pattern: "GET /whoami", id: "whoami", summary: "The token's person and their roles"},
		func(ctx context.Context, actor policy.Actor, _ *struct{}) (self, error) {
			p, err := s.agent.Whoami(ctx, actor)
			return self{p, !actor.ReadOnly}, err
		})
	route(s, people, spec{pattern: "GET /people", id: "list-people", summary: "List people, with their accounts and roles"},
		func(ctx context.Context, actor policy.Actor, _ *struct{}) (peopleList, error) {
			found, err := all.List(ctx, actor)
			return peopleList{found}, err
		})
	command(s, people, spec{pattern: "POST /people", id: "add-person", summary: "Register a person (admin)"},
		func(ctx context.Context, actor policy.Actor, in *body[newPerson]) error {
			accounts, err := policy.ParseAccounts(in.Body.Slack, in.Body.Discord)
			if err != nil {
				return err
			}
			return all.Add(ctx, actor, in.Body.Name, accounts...)
		})
	command(s, people, spec{pattern: "DELETE /people/{name}", id: "remove-person", summary: "Take away a person's accounts, roles, tokens and sessions (admin)"},
		func(ctx context.Context, actor policy.Actor, in *OfPerson) error {
			return all.Remove(ctx, actor, in.Name)
		})
	command(s, people, spec{pattern: "POST /people/{name}/roles", id: "grant-role", summary: "Give someone else a role (admin)"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfPerson
			Body policy.Grant
		}) error {
			return all.Grant(ctx, actor, in.Name, in.Body)
		})
	command(s, people, spec{pattern: "DELETE /people/{name}/roles/{role}", id: "revoke-role", summary: "Take a role away (admin)"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfPerson
			Role    string `path:"role"`
			Env     string `query:"env"`
			Service string `query:"service"`
		}) error {
			return all.Revoke(ctx, actor, in.Name, policy.Grant{Role: in.Role, Env: in.Env, Service: in.Service})
		})
	command(s, people, spec{pattern: "POST /freeze", id: "freeze", summary: "Stop every write (admin)"},
		func(ctx context.Context, actor policy.Actor, in *body[*freezing]) error {
			env, err := s.knownEnv(orZero(in.Body).Env)
			if err != nil {
				return err
			}
			return policy.Freeze(ctx, s.agent.DB, actor, env, orZero(in.Body).Reason)
		})
	command(s, people, spec{pattern: "DELETE /freeze", id: "unfreeze", summary: "Allow writes again (admin)"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			Env string `query:"env" doc:"The default is all"`
		}) error {
			env, err := s.knownEnv(in.Env)
			if err != nil {
				return err
			}
			return policy.Unfreeze(ctx, s.agent.DB, actor, env)
		})
}

// knownEnv returns an environment's own name. Empty, which means all, stays empty.
func (s *API) knownEnv(name string) (string, error) {
	if name == "" {
		return "", nil
	} else if env := s.agent.Environment(name); env.Known() {
		return env.Name, nil
	}
	return "", incident.Invalid("env: there is no environment %q.", name)
}
