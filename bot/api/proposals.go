package api

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"deputy/agent"
	"deputy/internal/incident"
	"deputy/policy"
	"deputy/tools/action"
)

const proposals = "Proposals"

// OfProposal is the path of a route about one proposal.
type OfProposal struct {
	ID string `path:"proposal"`
}

type approvalQuery struct {
	After string `query:"after" doc:"The previous page's next"`
	Paged
}

type approvalPage struct {
	Proposals []agent.Approval `json:"proposals"`
	Next      string           `json:"next,omitempty" doc:"Pass it as after, for newer ones"`
}

type rejecting struct {
	Reason string `json:"reason,omitempty" maxLength:"500"`
}

type updating struct {
	Audience string `json:"audience" enum:"team,status,customer"`
	Text     string `json:"text,omitempty" doc:"Left out, Deputy drafts it"`
}

type updated struct {
	Proposal *agent.Proposal `json:"proposal,omitempty" doc:"A public message waits for approval"`
}

func (s *API) proposalRoutes() {
	route(s, proposals, spec{pattern: "GET /proposals", id: "list-pending-proposals", summary: "List what waits for a decision, oldest first"},
		func(ctx context.Context, actor policy.Actor, in *approvalQuery) (approvalPage, error) {
			found, err := s.agent.Approvals(ctx, actor, in.After, in.Limit)
			return approvalPage{found, next(found, in.Paged, func(a agent.Approval) string { return a.ID })}, err
		})
	route(s, proposals, spec{pattern: "GET /proposals/{proposal}", id: "get-proposal", summary: "Read a proposal, with its plan spelled out"},
		func(ctx context.Context, actor policy.Actor, in *OfProposal) (agent.Approval, error) {
			return s.agent.Proposal(ctx, actor, in.ID)
		})
	route(s, proposals, spec{pattern: "POST /proposals/{proposal}/approve", id: "approve-proposal", summary: "Approve a proposal, which runs once its gate is satisfied"},
		func(ctx context.Context, actor policy.Actor, in *OfProposal) (decided, error) {
			lacking, err := s.agent.Approve(ctx, actor, in.ID)
			return decided{len(lacking) == 0, append([]string{}, lacking...)}, err
		})
	command(s, proposals, spec{pattern: "POST /proposals/{proposal}/reject", id: "reject-proposal", summary: "Reject a proposal"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfProposal
			Body *rejecting
		}) error {
			return s.agent.Reject(ctx, actor, in.ID, orZero(in.Body).Reason)
		})
	command(s, proposals, spec{pattern: "POST /proposals/{proposal}/renew", id: "renew-proposal", summary: "Propose again what lapsed"},
		func(ctx context.Context, actor policy.Actor, in *OfProposal) error {
			return s.agent.ProposeAgain(ctx, actor, in.ID)
		})
	command(s, proposals, spec{pattern: "POST /proposals/{proposal}/confirm", id: "confirm-recovery", summary: "Say that the service recovered, where Deputy could not verify it"},
		func(ctx context.Context, actor policy.Actor, in *OfProposal) error {
			return s.agent.Confirm(ctx, actor, in.ID)
		})
	route(s, proposals, spec{pattern: "GET /incidents/{id}/actions", id: "list-actions", summary: "List the actions that could be proposed"}, s.offers)
	route(s, proposals, spec{pattern: "POST /incidents/{id}/proposals", id: "propose-action", summary: "Put an allowed action to the owners", status: http.StatusCreated},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfIncident
			Body action.Choice
		}) (*agent.Proposal, error) {
			return s.agent.Propose(ctx, actor, in.Ref.ID, in.Body)
		})
	route(s, proposals, spec{pattern: "POST /incidents/{id}/updates", id: "send-update", summary: "Tell the team, or propose a public message"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfIncident
			Body updating
		}) (updated, error) {
			p, err := s.agent.Update(ctx, actor, in.Ref.ID, in.Body.Audience, in.Body.Text)
			return updated{p}, err
		})
}

type decided struct {
	Approved bool     `json:"approved" doc:"The gate is satisfied, and the plan starts"`
	Lacking  []string `json:"lacking" doc:"The approvals still wanted"`
}

type offer struct {
	Service string              `json:"service"`
	Action  string              `json:"action"`
	Kind    incident.ActionKind `json:"kind"`
	About   string              `json:"about,omitempty"`
	Args    []string            `json:"args,omitempty" doc:"The names of its arguments"`
}

type offerList struct {
	Actions []offer `json:"actions"`
}

func (s *API) offers(ctx context.Context, actor policy.Actor, in *struct {
	OfIncident
	Service string `query:"service"`
}) (offerList, error) {
	found, err := s.agent.Offers(ctx, actor, in.Ref.ID, in.Service)
	list := offerList{[]offer{}}
	for _, o := range found {
		list.Actions = append(list.Actions, offer{o.Service, o.Name, o.Kind, o.About, slices.Sorted(maps.Keys(o.Params))})
	}
	return list, err
}
