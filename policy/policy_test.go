package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"deputy/internal/incident"
	"deputy/internal/rig/pgtest"
	"deputy/internal/store"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func plan(kind incident.ActionKind, services ...string) (p incident.Plan) {
	for _, service := range services {
		p.Steps = append(p.Steps, incident.Step{Service: service, Name: string(kind), Kind: kind})
	}
	return p
}

func TestHighRiskNeedsTwoPeopleByDefault(t *testing.T) {
	p, _ := New(Config{})
	for want, facts := range map[string]Facts{
		"low, an owner":    {Env: "staging", Plan: plan(incident.Restart, "a"), Confidence: incident.HighConfidence},
		"medium, an owner": {Env: "production", Plan: plan(incident.Rollback, "a"), Dependents: 2},
		"high, 2 owners":   {Env: "production", Plan: plan(incident.Custom, "a"), Dependents: 6, Confidence: incident.LowConfidence},
	} {
		needs, err := p.Evaluate(facts, time.Now())
		if got := needs.Risk.Level() + ", " + needs.String(); got != want || err != nil || len(needs.Risk.Reasons) == 0 {
			t.Errorf("got %s (%v, %v), want %s", got, needs.Risk, err, want)
		}
	}
}

func TestAFreezeWindowIsARule(t *testing.T) {
	p, err := New(Config{Rules: []Rule{{Name: "Friday evening", Deny: true, When: `now.getDayOfWeek("Europe/Berlin") == 5 && now.getHours("Europe/Berlin") >= 16`}}})
	if err != nil {
		t.Fatal(err)
	}
	friday := time.Date(2027, 1, 8, 14, 30, 0, 0, time.UTC)
	for at, denied := range map[time.Time]bool{friday: false, friday.Add(time.Hour): true} {
		if _, err := p.Evaluate(Facts{Plan: plan(incident.Restart, "a")}, at); (err != nil) != denied {
			t.Errorf("at %s: %v", at, err)
		}
	}
}

func TestABadRuleStopsTheStart(t *testing.T) {
	for _, rule := range []Rule{{Name: "x", When: "true"}, {Name: "x", When: "risk", Deny: true}, {Name: "x", When: "(", Deny: true}, {Name: "x", When: "true", Roles: []string{"a b"}},
		{Name: "x", When: `kind == "Restart"`, Deny: true}, {Name: "x", When: `risk > 1 && severity in ["high", "P1"]`, Deny: true}} {
		if _, err := New(Config{Rules: []Rule{rule}}); err == nil {
			t.Errorf("%+v was accepted", rule)
		}
	}
}

func TestTheGateOpensOnlyForEnoughDistinctOwners(t *testing.T) {
	grant := rapid.Custom(func(t *rapid.T) Grant {
		return Grant{rapid.SampledFrom([]string{Owner, Responder, Admin, "dba"}).Draw(t, "role"),
			rapid.SampledFrom([]string{"", "production", "staging"}).Draw(t, "env"), rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "service")}
	})
	rapid.Check(t, func(t *rapid.T) {
		people := make([]Person, 5)
		for i := range people {
			people[i] = Person{ID: int64(i), Grants: rapid.SliceOfN(grant, 0, 4).Draw(t, "grants")}
		}
		g := Gate{Facts{Env: "production", Plan: plan(incident.Restart, "a", "b")}, Requirements{Quorum: rapid.IntRange(1, 2).Draw(t, "quorum")}, 1}
		approvers := rapid.SliceOf(rapid.SampledFrom(people)).Draw(t, "approvers")
		enough := true
		for _, service := range []string{"a", "b"} {
			owners := 0
			for _, p := range people[2:] { // 0 is a stranger, and 1 asked for it
				owns := slices.ContainsFunc(p.Grants, func(g Grant) bool {
					return g.Role == Owner && g.Env != "staging" && strings.Contains(service, g.Service)
				})
				if owns && slices.ContainsFunc(approvers, func(a Person) bool { return a.ID == p.ID }) {
					owners++
				}
			}
			enough = enough && owners >= g.Needs.Quorum
		}
		if lacking := g.Lacking(approvers); (len(lacking) == 0) != enough {
			t.Fatalf("lacking %v, but enough is %v", lacking, enough)
		}
	})
}

func TestManagingRoles(t *testing.T) {
	ctx, people := t.Context(), People{DB: pgtest.Store(t, pgtest.URL(t), new(store.Clock))}
	ada, spare := Actor{Identity: Identity{"slack", "T1", "U1"}}, Identity{"discord", "", "7"}
	for i, step := range []struct {
		err  error
		want string
	}{
		{people.Add(ctx, Operator, "Ada", ada.Identity), ""},
		{people.Add(ctx, ada, "eve"), "Only an admin"},
		{people.Grant(ctx, Operator, " ada ", Grant{Role: "Admin"}), ""},
		{people.Grant(ctx, ada, "ada", Grant{Role: Owner}), "Nobody can grant themselves"},
		{people.Add(ctx, ada, "dana", ada.Identity), "already belongs to Ada"},
		{people.Grant(ctx, ada, "dana", Grant{Role: Owner}), "Nobody is named"},
		{people.Add(ctx, ada, "dana"), ""},
		{people.Grant(ctx, ada, "dana", Grant{Role: Owner}), ""},
		{people.Add(ctx, ada, "dana", spare), "only the command line can link"},
		{people.Revoke(ctx, ada, "dana", Grant{Role: Owner, Service: "cart"}), "which is wider"},
		{people.Grant(ctx, ada, "dana", Grant{Role: Owner, Env: "Prod"}), ""},
		{people.Revoke(ctx, ada, "dana", Grant{Role: Owner}), ""},
		{people.Revoke(ctx, ada, "dana", Grant{Role: Owner, Env: "production"}), "is not owner"},
		{people.Remove(ctx, Operator, "ada"), ""},
		{people.Add(ctx, ada, "eve"), "Only an admin"},
	} {
		if (step.err == nil) != (step.want == "") || step.err != nil && !strings.Contains(step.err.Error(), step.want) {
			t.Errorf("step %d gave %v, want %q", i, step.err, step.want)
		}
	}
}
