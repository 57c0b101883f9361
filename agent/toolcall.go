package agent

import (
	"context"
	"encoding/json"
	"time"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/policy"
	"deputy/tools"
)

// Tools lists the tools of an environment that the actor may call.
func (a *Agent) Tools(ctx context.Context, actor policy.Actor, env string) ([]tools.Tool, error) {
	p, err := policy.Member(ctx, a.DB.DB, actor)
	if err != nil {
		return nil, err
	}
	e := a.Environment(env)
	return e.registry.For(p.Roles(e.Name)).List(), nil
}

// A ToolCall is a person's call of a tool, within an incident or, if Incident is 0, over an environment's last hour.
type ToolCall struct {
	Name     string
	Args     json.RawMessage
	Env      string
	Incident incident.ID
}

// CallTool runs a tool for a responder. The result is masked, and within an incident it is kept as evidence, unless the actor is read-only.
func (a *Agent) CallTool(ctx context.Context, actor policy.Actor, call ToolCall) (incident.Evidence, error) {
	env, scope, roles, err := a.scopeFor(ctx, actor, call)
	if err != nil {
		return incident.Evidence{}, err
	}
	r, err := env.registry.For(roles).Call(ctx, scope, call.Name, call.Args)
	if incident.CodeOf(err) != 0 {
		return incident.Evidence{}, err
	} else if err != nil {
		return incident.Evidence{}, incident.Unavailable("%s failed: %s", call.Name, clean(err.Error(), 300))
	}
	r.Query = redact.Text(r.Query)
	found := incident.Evidence{Tool: call.Name, Service: r.Service, Text: redact.Text(r.Text), Cut: r.Cut, At: a.DB.Now(), Origin: r.Origin}
	if call.Incident == 0 || actor.ReadOnly {
		return found, nil
	}
	stored, err := ledger{a, call.Incident}.Record(ctx, found)
	if err != nil {
		return found, err
	}
	return stored[0], nil
}

func (a *Agent) scopeFor(ctx context.Context, actor policy.Actor, call ToolCall) (env *Environment, scope tools.Scope, roles []string, err error) {
	p, err := policy.Member(ctx, a.DB.DB, actor)
	if err != nil {
		return nil, scope, nil, err
	}
	inc := incident.Incident{Env: incident.EnvName(call.Env), StartedAt: a.DB.Now().Add(-15 * time.Minute)}
	if call.Incident != 0 {
		if inc, err = readIncident(ctx, a.DB.DB, call.Incident, ""); err != nil {
			return nil, scope, nil, err
		}
	}
	if env = a.EnvironmentOf(inc.Env); !env.known {
		return nil, scope, nil, incident.NotFound("There is no environment %q.", env.Name)
	}
	if err := mustRespond(ctx, a.DB.DB, p, env.Name, inc.Services); err != nil {
		return nil, scope, nil, err
	}
	scope = a.scopeOf(env, inc, nil)
	look, err := lastLook(ctx, a.DB.DB, inc.ID)
	if look != nil {
		scope.Services, scope.Labels = look.Facts.Case.Scope.Services, look.Facts.Case.Scope.Labels
	}
	// Outside an incident, a role that is limited to some services reads only those.
	if len(scope.Services) == 0 && !p.Holds(policy.Responder, env.Name, "") {
		for _, g := range p.Grants {
			if p.Holds(policy.Responder, env.Name, g.Service) {
				scope.Services = append(scope.Services, env.Service(g.Service))
			}
		}
	}
	scope.Caller = p.Name
	return env, scope, p.Roles(env.Name), err
}
