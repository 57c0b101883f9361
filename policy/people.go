package policy

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
	"deputy/internal/store"
)

// People manages the allowlist.
type People struct {
	DB *store.Store
	// Spell, if set, lets a role's limits be given by alias.
	Spell Spelling
}

var (
	slackIdentity   = regexp.MustCompile(`(?i)^([TE][\w-]+)\s*[/:]\s*([UW][\w-]+)$`)
	discordIdentity = regexp.MustCompile(`^(?:<@!?)?(\d{1,20})>?$`)
	roleName        = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,39}$`)
)

// ParseIdentity reads TEAM/USER for Slack, or a user id for Discord.
func ParseIdentity(platform, text string) (Identity, error) {
	text = strings.TrimSpace(text)
	if platform == "discord" {
		if m := discordIdentity.FindStringSubmatch(text); m != nil {
			return Identity{platform, "", m[1]}, nil
		}
		return Identity{}, incident.Invalid("%q is not a Discord user id, which is all digits. `/incident whoami` shows it.", text)
	}
	if text == strings.ToLower(text) {
		text = strings.ToUpper(text) // Slack's ids are in capitals
	}
	if m := slackIdentity.FindStringSubmatch(text); m != nil && platform == "slack" {
		return Identity{platform, m[1], m[2]}, nil
	}
	return Identity{}, incident.Invalid("%q is not a Slack identity like T012ABC/U034DEF. `/incident whoami` shows it.", text)
}

// ParseAccounts reads a Slack and a Discord account, of which either may be empty.
func ParseAccounts(slack, discord string) (accounts []Identity, err error) {
	for _, given := range [][2]string{{"slack", slack}, {"discord", discord}} {
		if strings.TrimSpace(given[1]) == "" {
			continue
		}
		id, err := ParseIdentity(given[0], given[1])
		if err != nil {
			return nil, err
		}
		accounts = append(accounts, id)
	}
	return accounts, nil
}

func (p People) manage(ctx context.Context, a Actor, what string, fn func(*store.Tx, Person) (string, error)) error {
	return Act(ctx, p.DB, a, 0, what, func(tx *store.Tx, admin Person) error {
		if !admin.Holds(Admin, "", "") {
			return Refuse(ctx, tx, "Only an admin manages people and roles.")
		}
		done, err := fn(tx, admin)
		if err != nil || done == "" {
			return err
		}
		tx.Record(incident.Event{Kind: incident.EventRoles, Actor: admin.Name, Text: admin.Name + " " + done + "."}, nil)
		return nil
	})
}

// Add registers a person, or links more accounts to one.
func (p People) Add(ctx context.Context, a Actor, name string, identities ...Identity) error {
	name = phrase.OneLine(name)
	if name == "" || len(name) > 80 || redact.Text(name) != name {
		return incident.Invalid("A name is 1 to 80 characters, and not an email address or a phone number, which Deputy masks.")
	}
	return p.manage(ctx, a, "add "+name, func(tx *store.Tx, admin Person) (string, error) {
		if _, err := tx.ExecContext(ctx, `INSERT INTO people (name) VALUES ($1) ON CONFLICT DO NOTHING`, name); err != nil {
			return "", err
		}
		person, err := Find(ctx, tx, name)
		if err != nil {
			return "", err
		}
		done := "registered " + person.Name
		for _, id := range identities {
			// Otherwise an admin could become an owner by linking an account of their own.
			if !admin.operator && len(person.Grants) > 0 && !slices.Contains(person.Identities, id) {
				return "", incident.Forbidden("%s already holds roles, so only the command line can link another account.", person.Name)
			}
			if err := link(ctx, tx, person, id); err != nil {
				return "", err
			}
			done += " " + id.String()
		}
		return done, nil
	})
}

func link(ctx context.Context, tx *store.Tx, person Person, id Identity) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO identities VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		id.Platform, id.Workspace, id.User, person.ID); err != nil {
		return err
	}
	holder, err := Identify(ctx, tx, Actor{Identity: id})
	if err == nil && holder.ID != person.ID {
		return incident.Conflict("That %s account already belongs to %s.", id.Platform, holder.Name)
	}
	return err
}

// Remove takes away a person's accounts, roles, tokens and sessions. Their name stays in the record.
func (p People) Remove(ctx context.Context, a Actor, name string) error {
	return p.manage(ctx, a, "remove "+name, func(tx *store.Tx, _ Person) (string, error) {
		person, err := Find(ctx, tx, name)
		if err != nil {
			return "", err
		}
		_, err = tx.ExecContext(ctx, `
			WITH unlinked AS (DELETE FROM identities WHERE person_id = $1),
				ended AS (UPDATE credentials SET revoked_at = $2 WHERE person_id = $1 AND revoked_at IS NULL)
			DELETE FROM roles WHERE person_id = $1`, person.ID, tx.Now)
		return "removed " + person.Name + ", with any tokens and sessions", err
	})
}

// Find returns the person with this name, in any letter case.
func Find(ctx context.Context, tx *store.Tx, name string) (Person, error) {
	people, err := store.SelectJSON[Person](ctx, tx, selectPeople+`WHERE lower(p.name) = lower($1)`,
		redact.Text(phrase.OneLine(name)))
	if err != nil {
		return Person{}, fmt.Errorf("find %s: %w", name, err)
	}
	if len(people) == 0 {
		return Person{}, incident.NotFound("Nobody is named %q. Register them with `deputy people add`.", name)
	}
	return people[0], nil
}

// List returns everyone, for anyone who has a role.
func (p People) List(ctx context.Context, a Actor) ([]Person, error) {
	if _, err := Member(ctx, p.DB.DB, a); err != nil {
		return nil, err
	}
	return Everyone(ctx, p.DB.DB)
}

func (g Grant) normal() (Grant, error) {
	g.Role, g.Service = strings.ToLower(strings.TrimSpace(g.Role)), strings.ToLower(strings.TrimSpace(g.Service))
	if strings.TrimSpace(g.Env) != "" {
		g.Env = incident.EnvName(g.Env)
	}
	switch {
	case !roleName.MatchString(g.Role):
		return g, incident.Invalid("%q is not a role. Use responder, owner, admin, or one word that a policy rule names.", g.Role)
	case g.Role == Admin && g.Env+g.Service != "":
		return g, incident.Invalid("admin cannot be limited to a service or an environment.")
	case strings.ContainsAny(g.Env+g.Service, ",*"):
		return g, incident.Invalid("A role is limited to one service and one environment. Grant it again for another, or leave the limit out for all.")
	case len(g.Env+g.Service) > 400 || redact.Text(g.Env+" "+g.Service) != g.Env+" "+g.Service:
		return g, incident.Invalid("That is not the name of a service or an environment.")
	}
	return g, nil
}

func (p People) spelled(g Grant) (Grant, error) {
	if p.Spell != nil {
		g.Env, g.Service = p.Spell(g.Env, g.Service)
	}
	return g.normal()
}

// Grant gives a role. Nobody can give themselves one.
func (p People) Grant(ctx context.Context, a Actor, name string, g Grant) error {
	g, err := p.spelled(g)
	if err = cmp.Or(err, checkSlip(g.Role)); err != nil {
		return err
	}
	return p.manage(ctx, a, fmt.Sprintf("make %s %s", name, g), func(tx *store.Tx, admin Person) (string, error) {
		person, err := Find(ctx, tx, name)
		switch {
		case err != nil:
			return "", err
		case person.ID == admin.ID:
			return "", incident.Forbidden("Nobody can grant themselves a role. Ask another admin.")
		case slices.Contains(person.Grants, g):
			return "", nil
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO roles VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, person.ID, g.Role, g.Env, g.Service)
		return fmt.Sprintf("made %s %s", person.Name, g), err
	})
}

// Revoke takes away every grant of the role that lies within the limits given.
func (p People) Revoke(ctx context.Context, a Actor, name string, g Grant) error {
	g, err := p.spelled(g)
	if err != nil {
		return err
	}
	return p.manage(ctx, a, fmt.Sprintf("revoke %s from %s", g, name), func(tx *store.Tx, _ Person) (string, error) {
		person, err := Find(ctx, tx, name)
		if err != nil {
			return "", err
		}
		within := false
		for _, held := range person.Grants {
			overlaps := func(limit, has string) bool { return limit == "" || has == "" || limit == has }
			if held.Role != g.Role || !overlaps(g.Env, held.Env) || !overlaps(g.Service, held.Service) {
				continue
			}
			// Reporting success would leave them holding the role through the wider grant.
			if g.Env != "" && held.Env == "" || g.Service != "" && held.Service == "" {
				return "", incident.Conflict("%s is %s, which is wider. Revoke that, then grant what should stay.", person.Name, held)
			}
			within = true
		}
		if !within {
			return "", incident.NotFound("%s is not %s.", person.Name, g)
		}
		_, err = tx.ExecContext(ctx, `
			DELETE FROM roles WHERE person_id = $1 AND role = $2 AND $3 IN ('', env) AND $4 IN ('', service)`,
			person.ID, g.Role, g.Env, g.Service)
		return fmt.Sprintf("revoked %s from %s", g, person.Name), err
	})
}
