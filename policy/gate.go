package policy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// A Gate judges the decisions on one proposal.
type Gate struct {
	Facts Facts
	Needs Requirements
	// Barred is the person who asked for the action and so may not approve it, or 0.
	Barred int64
}

// Gate returns the gate of a proposal that a person, or Deputy (0), asked for.
func (p *Policy) Gate(f Facts, needs Requirements, requestedBy int64) Gate {
	if p.SelfApproval {
		requestedBy = 0
	}
	if f.public() {
		f.Env = incident.Production // customers read it, so a role, a rule or a freeze of staging does not govern it
	}
	return Gate{f, needs, requestedBy}
}

// Regate judges a stored proposal by today's rules, which can add to its requirements but never lower them.
func (p *Policy) Regate(g Gate, now time.Time) (Gate, error) {
	today, err := p.Evaluate(g.Facts, now)
	g.Needs.Quorum = max(g.Needs.Quorum, today.Quorum)
	g.Needs.Roles = slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.Needs.Roles, today.Roles))))
	return g, err
}

// Recheck is Regate, and also refuses during a freeze or in read-only mode.
func (p *Policy) Recheck(ctx context.Context, tx *store.Tx, g Gate) (Gate, error) {
	if err := p.Writable(ctx, tx, g.Facts.Env); err != nil {
		return g, err
	}
	return p.Regate(g, tx.Now)
}

// Decides reports whether a person has a say: they own one of the services, or hold a role that is demanded.
func (g Gate) Decides(p Person) bool { return g.decides(p, g.Facts.Plan.Services()) }

func (g Gate) decides(p Person, services []string) bool {
	return p.ID != 0 && slices.ContainsFunc(services, func(service string) bool {
		holds := func(role string) bool { return p.Holds(role, g.Facts.Env, service) }
		return holds(Owner) || slices.ContainsFunc(g.Needs.Roles, holds)
	})
}

// Approvers returns those of the people who could approve.
func (g Gate) Approvers(people []Person) (approvers []Person) {
	services := g.Facts.Plan.Services()
	for _, p := range people {
		if p.ID != g.Barred && g.decides(p, services) {
			approvers = append(approvers, p)
		}
	}
	return approvers
}

// Admit refuses a decision from someone who has no say, and names those who have.
func (g Gate) Admit(ctx context.Context, q sqlx.QueryerContext, p Person, approve bool) error {
	why := fmt.Sprintf("You cannot decide this: it needs %s of %s in %s.", g.Needs, strings.Join(g.Facts.Plan.Services(), " and "), g.Facts.Env)
	if g.Decides(p) {
		if !approve || p.ID != g.Barred {
			return nil
		}
		why = "You asked for this, so someone else must approve it."
	}
	people, err := Everyone(ctx, q)
	if err != nil {
		return err
	}
	if people = g.Approvers(people); len(people) == 0 {
		return Refuse(ctx, q, why+" Nobody else can approve it yet.")
	}
	return incident.Forbidden("%s Who can approve: %s.", why, Names(people))
}

// Lacking lists the approvals still wanted after those of these people. It counts people, not accounts.
func (g Gate) Lacking(approvers []Person) []string {
	var lacking []string
	for _, service := range g.Facts.Plan.Services() {
		holders := func(role string) int {
			ids := map[int64]bool{}
			for _, p := range g.Approvers(approvers) {
				if p.Holds(role, g.Facts.Env, service) {
					ids[p.ID] = true
				}
			}
			return len(ids)
		}
		if short := max(g.Needs.Quorum, 1) - holders(Owner); short == 1 {
			lacking = append(lacking, strings.TrimSuffix("an owner of "+service, " of "))
		} else if short > 1 {
			lacking = append(lacking, strings.TrimSuffix(fmt.Sprintf("%d owners of %s", short, service), " of "))
		}
		for _, role := range g.Needs.Roles {
			if holders(role) == 0 && !slices.Contains(lacking, role) {
				lacking = append(lacking, role)
			}
		}
	}
	return lacking
}

// Hold reads people and keeps their roles from being revoked until the transaction ends.
func Hold(ctx context.Context, tx *store.Tx, ids []int64) ([]Person, error) {
	if _, err := tx.ExecContext(ctx, `SELECT FROM roles WHERE person_id = ANY($1) FOR SHARE`, pq.Array(ids)); err != nil {
		return nil, fmt.Errorf("hold roles: %w", err)
	}
	return store.SelectJSON[Person](ctx, tx, selectPeople+`WHERE p.id = ANY($1)`, pq.Array(ids))
}
