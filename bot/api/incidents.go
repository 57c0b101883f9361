package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"deputy/agent"
	"deputy/internal/incident"
	"deputy/policy"
)

const incidents = "Incidents"

type incidentQuery struct {
	State    string      `query:"state" doc:"open, investigating, awaiting approval, acting, verifying, needs a person or resolved"`
	Env      string      `query:"env"`
	Service  string      `query:"service"`
	Severity string      `query:"severity" doc:"critical, high, warning or info"`
	Kind     string      `query:"kind" doc:"alert, manual or ticket"`
	Before   incidentRef `query:"before" doc:"The previous page's next"`
	Paged
}

type incidentPage struct {
	Incidents []incident.Incident `json:"incidents"`
	Next      incident.ID         `json:"next,omitempty" doc:"Pass it as before, for older ones"`
}

type evidenceList struct {
	Evidence []incident.Evidence `json:"evidence"`
}

type saying struct {
	OfIncident
	Body text
}

func (s *API) incidentRoutes() {
	route(s, incidents, spec{pattern: "GET /incidents", id: "list-incidents", summary: "List incidents, newest first"}, s.listIncidents)
	route(s, incidents, spec{pattern: "POST /incidents", id: "open-incident", summary: "Open an incident, which is then investigated", status: http.StatusCreated},
		func(ctx context.Context, actor policy.Actor, in *body[agent.Report]) (incident.Incident, error) {
			return s.agent.Open(ctx, actor, in.Body)
		})
	route(s, incidents, spec{pattern: "GET /incidents/{id}", id: "get-incident", summary: "Read an incident, with its diagnoses, evidence and proposals"},
		func(ctx context.Context, actor policy.Actor, in *OfIncident) (*agent.View, error) {
			return s.agent.Incident(ctx, actor, in.Ref.ID)
		})
	route(s, incidents, spec{pattern: "GET /incidents/{id}/evidence", id: "list-evidence", summary: "List an incident's evidence"},
		func(ctx context.Context, actor policy.Actor, in *OfIncident) (evidenceList, error) {
			v, err := s.agent.Incident(ctx, actor, in.Ref.ID)
			return evidenceList{v.Evidence}, err
		})
	huma.Register(s.huma, s.operation(incidents, spec{pattern: "GET /incidents/{id}/postmortem", id: "get-postmortem", summary: "Draft a postmortem, in Markdown"}), s.postmortem)
	command(s, incidents, spec{pattern: "POST /incidents/{id}/investigate", id: "investigate", summary: "Take a fresh look", status: http.StatusAccepted},
		func(ctx context.Context, actor policy.Actor, in *OfIncident) error {
			return s.agent.Investigate(ctx, actor, in.Ref.ID)
		})
	command(s, incidents, spec{pattern: "POST /incidents/{id}/notes", id: "add-note", summary: "Add what you know, and have the diagnosis revised"},
		func(ctx context.Context, actor policy.Actor, in *saying) error {
			return s.agent.Note(ctx, actor, in.Ref.ID, in.Body.Text)
		})
	command(s, incidents, spec{pattern: "POST /incidents/{id}/questions", id: "ask-question", summary: "Ask a question; the answer follows as an event", status: http.StatusAccepted},
		func(ctx context.Context, actor policy.Actor, in *saying) error {
			return s.agent.Ask(ctx, actor, in.Ref.ID, in.Body.Text)
		})
	command(s, incidents, spec{pattern: "POST /incidents/{id}/take", id: "take-incident", summary: "Say that you are on it"},
		func(ctx context.Context, actor policy.Actor, in *OfIncident) error {
			return s.agent.Take(ctx, actor, in.Ref.ID)
		})
	command(s, incidents, spec{pattern: "POST /incidents/{id}/feedback", id: "mark-diagnosis", summary: "Mark a diagnosis right or wrong"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfIncident
			Body agent.Feedback
		}) error {
			return s.agent.Feedback(ctx, actor, in.Ref.ID, in.Body.Look, in.Body.Right, in.Body.Correction)
		})
	command(s, incidents, spec{pattern: "POST /incidents/{id}/mute", id: "mute-alerts", summary: "Keep an incident's alerts from opening another"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfIncident
			Body muting
		}) error {
			return s.agent.Mute(ctx, actor, in.Ref.ID, time.Duration(in.Body.Minutes)*time.Minute)
		})
	route(s, incidents, spec{pattern: "POST /incidents/{id}/resolve", id: "resolve-incident", summary: "Close an incident"}, s.resolve)
}

type muting struct {
	Minutes int `json:"minutes" minimum:"0" maximum:"525600" doc:"0 ends the mute"`
}

func (s *API) listIncidents(ctx context.Context, actor policy.Actor, in *incidentQuery) (page incidentPage, err error) {
	f, err := agent.ParseFilter(in.State, in.Severity, in.Kind)
	if err != nil {
		return page, err
	}
	f.Env, f.Service, f.Before, f.Limit = strings.TrimSpace(in.Env), in.Service, in.Before.ID, in.Limit
	page.Incidents, err = s.agent.Incidents(ctx, actor, f)
	page.Next = next(page.Incidents, in.Paged, func(i incident.Incident) incident.ID { return i.ID })
	return page, err
}

type closing struct {
	FixedBy string `json:"fixed_by,omitempty" maxLength:"4000" doc:"What fixed it"`
}

type closed struct {
	Firing int `json:"firing" doc:"How many of its alerts still fire"`
}

func (s *API) resolve(ctx context.Context, actor policy.Actor, in *struct {
	OfIncident
	Body *closing
}) (closed, error) {
	firing, err := s.agent.Resolve(ctx, actor, in.Ref.ID, orZero(in.Body).FixedBy)
	return closed{firing}, err
}

// orZero reads an optional body.
func orZero[T any](p *T) (value T) {
	if p != nil {
		return *p
	}
	return value
}

type document struct {
	Type string `header:"Content-Type"`
	Body []byte
}

func (s *API) postmortem(ctx context.Context, in *OfIncident) (*document, error) {
	v, err := s.agent.Incident(ctx, actorOf(ctx), in.Ref.ID)
	if err != nil {
		return nil, s.refusal(err)
	}
	return &document{"text/markdown; charset=utf-8", []byte(s.agent.Postmortem(v))}, nil
}
