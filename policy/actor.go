// Package policy decides who may do what: people and their roles, the
// operator's rules, the risk of a plan, and the gate that a proposal must pass.
// Roles are read from Postgres in the transaction that relies on them, and any
// error refuses.
package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/store"
)

// The built-in roles. Rules can demand others.
const (
	Responder = "responder"
	Owner     = "owner"
	Admin     = "admin"
)

// An Identity is an account on a chat platform. Names and emails grant nothing.
type Identity struct {
	Platform  string `json:"platform"`
	Workspace string `json:"workspace,omitempty"`
	User      string `json:"user"`
}

// String is the identity as `deputy people add` takes it.
func (i Identity) String() string {
	return "--" + i.Platform + " " + strings.TrimPrefix(i.Workspace+"/"+i.User, "/")
}

// An Actor is whoever makes a request, as the interface authenticated them.
type Actor struct {
	Identity Identity // in chat
	PersonID int64    // with a token or a console session
	Via      string   // api, console or mcp; empty in chat
	// ReadOnly actors change nothing, whatever their roles.
	ReadOnly bool
	operator bool
}

// Operator is whoever runs the command line with access to the database. They
// manage people and read everything, but are no person, so they cannot approve.
var Operator = Actor{Via: "command line", operator: true}

// Channel names the interface through which the actor came.
func (a Actor) Channel() string { return cmp.Or(a.Via, a.Identity.Platform) }

// A Grant is one row of the allowlist. An empty limit means all.
type Grant struct {
	Role    string `json:"role"`
	Env     string `json:"env,omitempty"`
	Service string `json:"service,omitempty"`
}

func (g Grant) String() string {
	text := g.Role
	if g.Service != "" {
		text += " of " + g.Service
	}
	if g.Env != "" {
		text += " in " + g.Env
	}
	return text
}

// A Person is someone and what they may do. A stranger has no ID and no grants.
type Person struct {
	ID         int64      `json:"id"`
	Name       string     `json:"name"`
	Identities []Identity `json:"identities"`
	Grants     []Grant    `json:"roles"`
	operator   bool
}

// Holds reports whether the person has a role for a service. An owner is also a responder.
// In a drill a role has no limits, since nobody is granted the simulated services.
func (p Person) Holds(role, env, service string) bool {
	if p.operator {
		return role == Admin || role == Responder
	}
	return slices.ContainsFunc(p.Grants, func(g Grant) bool {
		return (g.Role == role || g.Role == Owner && role == Responder) &&
			(env == incident.DrillEnv || (g.Env == "" || g.Env == env) && (g.Service == "" || strings.EqualFold(g.Service, service)))
	})
}

// Member reports whether the person holds any role at all.
func (p Person) Member() bool { return p.operator || len(p.Grants) > 0 }

// Responds reports whether the person is a responder for any of these services,
// or, if none is known yet, for any service of the environment.
func (p Person) Responds(env string, services []string) bool {
	if len(services) == 0 {
		services = []string{""}
		for _, g := range p.Grants {
			services = append(services, g.Service)
		}
	}
	return slices.ContainsFunc(services, func(s string) bool { return p.Holds(Responder, env, s) })
}

// Holdings lists the person's grants for a sentence.
func (p Person) Holdings() string {
	var roles []string
	for _, g := range p.Grants {
		roles = append(roles, g.String())
	}
	return cmp.Or(strings.Join(roles, ", "), "no role")
}

// Roles lists the roles that the person holds in an environment, for any service.
func (p Person) Roles(env string) []string {
	var roles []string
	for _, g := range p.Grants {
		if g.Env == "" || g.Env == env {
			roles = append(roles, g.Role)
			if g.Role == Owner {
				roles = append(roles, Responder)
			}
		}
	}
	return roles
}

const selectPeople = `
	SELECT json_build_object('id', p.id, 'name', p.name,
		'identities', (SELECT coalesce(json_agg(json_build_object('platform', platform, 'workspace', workspace, 'user', user_id)
			ORDER BY platform, workspace, user_id), '[]') FROM identities WHERE person_id = p.id),
		'roles', (SELECT coalesce(json_agg(json_build_object('role', role, 'env', env, 'service', service)
			ORDER BY role, env, service), '[]') FROM roles WHERE person_id = p.id))
	FROM people p `

// Identify reads who an actor is, and their roles as they are now.
func Identify(ctx context.Context, q sqlx.QueryerContext, a Actor) (Person, error) {
	if a.operator {
		return Person{Name: "the operator", operator: true}, nil
	}
	people, err := store.SelectJSON[Person](ctx, q, selectPeople+`
		WHERE p.id IN ($1, (SELECT person_id FROM identities WHERE platform = $2 AND workspace = $3 AND user_id = $4))`,
		a.PersonID, a.Identity.Platform, a.Identity.Workspace, a.Identity.User)
	if err != nil {
		return Person{}, fmt.Errorf("read roles: %w", err)
	}
	if len(people) != 1 {
		return Person{Name: strings.TrimPrefix(a.Identity.String(), "--")}, nil
	}
	return people[0], nil
}

// Everyone lists all people, by name.
func Everyone(ctx context.Context, q sqlx.QueryerContext) ([]Person, error) {
	return store.SelectJSON[Person](ctx, q, selectPeople+`ORDER BY lower(p.name)`)
}

// Member identifies an actor who must hold some role. Any role may read.
func Member(ctx context.Context, q sqlx.QueryerContext, a Actor) (Person, error) {
	p, err := Identify(ctx, q, a)
	if err == nil && !p.Member() {
		err = Refuse(ctx, q, "You have no role in Deputy.")
	}
	return p, err
}

// Refuse returns a refusal that also says whom to ask.
func Refuse(ctx context.Context, q sqlx.QueryerContext, why string) error {
	people, err := Everyone(ctx, q)
	if err != nil {
		return err
	}
	admins := slices.DeleteFunc(people, func(p Person) bool { return !p.Holds(Admin, "", "") })
	if len(admins) == 0 {
		return incident.Forbidden("%s Ask whoever runs Deputy to grant a role with `deputy roles grant`.", why)
	}
	return incident.Forbidden("%s Ask an admin for a role: %s.", why, Names(admins))
}

// Names lists people for a sentence, ten at most.
func Names(people []Person) string {
	var names []string
	for _, p := range people {
		names = append(names, p.Name)
	}
	return phrase.Few(names, 10)
}

// Act runs one use case in a transaction, as the person that the actor is now.
// If it refuses them, the refusal is logged after the rollback.
func Act(ctx context.Context, db *store.Store, a Actor, about incident.ID, what string, fn func(*store.Tx, Person) error) error {
	var p Person
	err := db.Tx(ctx, func(tx *store.Tx) (err error) {
		if p, err = Identify(ctx, tx, a); err != nil {
			return err
		}
		if a.ReadOnly {
			return incident.Forbidden("This token is read-only. `deputy tokens create --write` makes one that can change things.")
		}
		return fn(tx, p)
	})
	if code := incident.CodeOf(err); code == incident.CodeForbidden || code == incident.CodeConflict {
		text := fmt.Sprintf("%s could not %s (%s): %v", p.Name, what, a.Channel(), err)
		if failed := db.Record(ctx, incident.Event{Incident: about, Kind: incident.EventRefused, Actor: p.Name, Text: text}, nil); failed != nil {
			db.Log.Error("cannot log a refusal", "refusal", text, "error", failed)
		}
	}
	return err
}
