package api

import (
	"context"
	"encoding/json"
	"slices"

	"deputy/agent"
	"deputy/internal/incident"
	"deputy/policy"
)

const reading = "Tools"

type toolList struct {
	Tools []agent.Capability `json:"tools"`
}

type toolCall struct {
	Name     string           `path:"name"`
	Env      string           `query:"env" doc:"The default is production"`
	Incident incidentRef      `query:"incident" doc:"Read within this incident. With a write token, the result becomes its evidence"`
	Body     *json.RawMessage `doc:"The tool's arguments"`
}

func (s *API) toolRoutes() {
	route(s, reading, spec{pattern: "GET /tools", id: "list-tools", summary: "List the read tools, with the schemas of their arguments"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			Env string `query:"env" doc:"The default is all"`
		}) (toolList, error) {
			m, err := s.agent.Manifest(ctx, actor)
			if env := s.agent.Environment(in.Env); err != nil || in.Env == "" {
				return toolList{m.Tools}, err
			} else if env.Known() {
				return toolList{slices.DeleteFunc(m.Tools, func(c agent.Capability) bool { return !slices.Contains(c.Environments, env.Name) })}, nil
			}
			return toolList{}, incident.NotFound("There is no environment %q.", in.Env)
		})
	route(s, reading, spec{pattern: "POST /tools/{name}", id: "call-tool", summary: "Call a read tool. A read-only token may", reads: true},
		func(ctx context.Context, actor policy.Actor, in *toolCall) (incident.Evidence, error) {
			return s.agent.CallTool(ctx, actor, agent.ToolCall{Name: in.Name, Args: orZero(in.Body), Env: in.Env, Incident: in.Incident.ID})
		})
	route(s, reading, spec{pattern: "GET /manifest", id: "get-manifest", summary: "The capability manifest, generated from the registry"},
		func(ctx context.Context, actor policy.Actor, _ *struct{}) (agent.Manifest, error) {
			return s.agent.Manifest(ctx, actor)
		})
}
