package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"deputy/agent"
	"deputy/policy"
	"deputy/tools/action/kube"
)

// approvals asks whether each allowed action could be proposed, approved and run.
func (s Site) approvals(ctx context.Context) []Finding {
	people, err := s.Live.People.List(ctx, policy.Operator)
	if err != nil {
		return failed(Fault, "people", err)
	}
	found, actions := s.people(people), []Finding(nil)
	for _, env := range s.Agent.Environments {
		actions = append(actions, s.actions(ctx, env, people)...)
		if err := s.Live.Policy.Writable(ctx, s.Live.DB.DB, env.Name); err != nil && !s.Live.Policy.ReadOnly {
			found = append(found, failed(Warning, within(env, "policy"), err)...)
		}
	}
	if s.Live.Policy.ReadOnly {
		found = append(found, Found(Note, "policy", "Deputy is read-only, so it only diagnoses; to let it act, set policy.read_only to false")...)
	}
	if len(actions) == 0 {
		actions = Found(Note, "actions", "none is allowed, so Deputy proposes no fix; add one under services.NAME.actions")
	}
	return append(found, actions...)
}

func (s Site) people(people []policy.Person) (found []Finding) {
	members := slices.DeleteFunc(slices.Clone(people), func(p policy.Person) bool { return !p.Member() })
	if len(members) == 0 {
		return Found(Warning, "people", "nobody has a role; run `deputy people add NAME` with the account that /%s whoami shows, and `deputy roles grant NAME owner`", s.CommandName())
	}
	for _, p := range members {
		inChat := false
		for _, to := range s.Chats {
			inChat = inChat || slices.ContainsFunc(p.Identities, func(id policy.Identity) bool { return id.Platform == to.Platform() })
		}
		if len(s.Chats) > 0 && !inChat && slices.ContainsFunc(p.Grants, func(g policy.Grant) bool { return g.Role == policy.Owner }) {
			found = append(found, Found(Warning, "people", "%s is an owner with no chat account, so cannot approve in chat; link one with `deputy people add %[1]s --%s ACCOUNT`",
				p.Name, s.Chats[0].Platform())...)
		}
	}
	return append(Found(OK, "people", "with a role: %s", policy.Names(members)), found...)
}

func (s Site) actions(ctx context.Context, env *agent.Environment, people []policy.Person) (found []Finding) {
	services := slices.Collect(maps.Keys(env.Services))
	for _, driver := range env.Drivers {
		if cluster, ok := driver.(*kube.Driver); ok {
			if err := patiently(ctx, func(ctx context.Context) error {
				more, err := cluster.Candidates(ctx)
				services = append(services, more...)
				return err
			}); err != nil {
				found = Found(Fault, within(env, "actions"), "those that sources.kubernetes.allow matches cannot be listed: %v", err)
			}
		}
	}
	for i, name := range services {
		services[i] = env.Service(name)
	}
	services = slices.Compact(slices.Sorted(slices.Values(services)))
	each := make([][]Finding, len(services))
	var group errgroup.Group
	group.SetLimit(4)
	for i, service := range services {
		group.Go(func() error { each[i] = s.service(ctx, env, service, people); return nil })
	}
	_ = group.Wait()
	return append(found, slices.Concat(each...)...)
}

func (s Site) service(ctx context.Context, env *agent.Environment, service string, people []policy.Person) (found []Finding) {
	subject := within(env, service)
	var trials []agent.Trial
	if err := patiently(ctx, func(ctx context.Context) (err error) {
		trials, err = s.Live.TryActions(ctx, env, service)
		return err
	}); err != nil {
		found = failed(Fault, subject, err)
	}
	var names []string
	for _, t := range trials {
		names = append(names, t.Name)
		if t.Unplanned != nil {
			found = append(found, Found(Warning, subject, "%s cannot be proposed now: %v", t.Name, t.Unplanned)...)
		} else if t.Refused != nil {
			found = append(found, failed(Fault, subject, t.Refused)...)
		}
	}
	if len(trials) > 0 {
		found = append(found, s.approvers(env, service, trials, people)...)
	}
	if len(found) == 0 && len(names) > 0 {
		return Found(OK, subject, "its owners can approve what policy allows of: %s", strings.Join(names, ", "))
	}
	return found
}

// approvers finds the requirements that everyone together could not meet.
func (s Site) approvers(env *agent.Environment, service string, trials []agent.Trial, people []policy.Person) (found []Finding) {
	subject, grant := within(env, service), fmt.Sprintf("--service %s --env %s", service, env.Name)
	owners := slices.DeleteFunc(slices.Clone(people), func(p policy.Person) bool { return !p.Holds(policy.Owner, env.Name, service) })
	if len(owners) == 0 {
		return Found(Fault, subject, "it has actions but no owner, so nobody can approve them; run `deputy roles grant NAME owner %s`", grant)
	}
	lacking := func(gate *policy.Gate) string {
		if gate == nil {
			return ""
		}
		return strings.Join(gate.Lacking(people), " and ")
	}
	var whenRisky []string
	for _, t := range trials {
		if short := lacking(t.Usual); short != "" {
			found = append(found, Found(Fault, subject, "nobody can get %s approved: it needs %s, and with everyone's approval it would still lack %s; "+
				"run `deputy roles grant NAME ROLE`, or ask for less under policy", t.Name, t.Usual.Needs, short)...)
		} else if lacking(t.Riskiest) != "" {
			whenRisky = append(whenRisky, t.Name)
		}
	}
	if len(whenRisky) > 0 {
		found = append(found, Found(Warning, subject, "when its risk is high, %s needs more approvers than there are; "+
			"run `deputy roles grant NAME owner %s`, or lower policy.high_risk_quorum or the rule that asks for them", strings.Join(whenRisky, " or "), grant)...)
	}
	if len(owners) == 1 && !s.Live.Policy.SelfApproval {
		found = append(found, Found(Warning, subject, "%s is its only owner, and nobody may approve what they asked for; add an owner, or set policy.self_approval for a team of one", owners[0].Name)...)
	}
	return found
}
