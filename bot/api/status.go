package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"deputy/agent"
	"deputy/bot"
	"deputy/policy"
)

const status = "Status"

type connectionList struct {
	Connections []bot.Connection `json:"connections"`
}

func (s *API) statusRoutes() {
	huma.Register(s.huma, huma.Operation{Method: http.MethodGet, Path: "/api/health", OperationID: "get-health", Tags: []string{status},
		Summary: "The provider, the model and whether a key is set", Description: "Needs no token."},
		func(ctx context.Context, _ *struct{}) (*body[bot.Health], error) {
			return &body[bot.Health]{s.bot.Health(ctx)}, nil
		})
	route(s, status, spec{pattern: "GET /status", id: "list-connections", summary: "Whether each connection works"},
		func(ctx context.Context, actor policy.Actor, _ *struct{}) (connectionList, error) {
			found, err := s.bot.Connections(ctx, actor, true)
			return connectionList{found}, err
		})
	route(s, status, spec{pattern: "GET /stats", id: "get-stats", summary: "Times to diagnose and recover, marks, tokens and cost"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			Days int `query:"days" minimum:"1" maximum:"3650" default:"30"`
		}) (agent.Stats, error) {
			return s.agent.Stats(ctx, actor, in.Days)
		})
}
