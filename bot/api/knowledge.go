package api

import (
	"context"
	"net/http"

	"deputy/agent"
	"deputy/agent/memory"
	"deputy/agent/runbook"
	"deputy/internal/incident"
	"deputy/policy"
)

const knowledge = "Runbooks and lessons"

// OfRunbook is the path of a route about one runbook.
type OfRunbook struct {
	Name string `path:"name" doc:"The file's name, such as disk-full.md"`
}

type runbookList struct {
	Runbooks []runbook.Entry `json:"runbooks"`
	Next     string          `json:"next,omitempty" doc:"Pass it as after, for the rest"`
}

type runbookResults struct {
	Results []runbook.Result `json:"results"`
}

type lessonQuery struct {
	Env       string      `query:"env"`
	Service   string      `query:"service"`
	Incident  incidentRef `query:"incident"`
	Retracted bool        `query:"retracted" doc:"Include the retracted ones"`
	Before    int64       `query:"before" minimum:"0" doc:"The previous page's next"`
	Paged
}

type lessonPage struct {
	Lessons []memory.Lesson `json:"lessons"`
	Next    int64           `json:"next,omitempty" doc:"Pass it as before, for older ones"`
}

type ticket struct {
	Text string `json:"text"`
	ID   string `json:"id,omitempty" doc:"The help desk's. A repeat joins the first"`
	Env  string `json:"env,omitempty"`
}

func (s *API) knowledgeRoutes() {
	route(s, knowledge, spec{pattern: "GET /runbooks", id: "list-runbooks", summary: "List runbooks, by name"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			After string `query:"after" doc:"The previous page's next"`
			Paged
		}) (runbookList, error) {
			found, err := s.agent.RunbookPage(ctx, actor, in.After, in.Limit)
			return runbookList{found, next(found, in.Paged, func(e runbook.Entry) string { return e.Name })}, err
		})
	route(s, knowledge, spec{pattern: "GET /runbooks/search", id: "search-runbooks", summary: "Search runbooks, best first"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			Text  string `query:"q" required:"true"`
			Limit int    `query:"limit" minimum:"1" maximum:"100" default:"10"`
		}) (runbookResults, error) {
			found, err := s.agent.SearchRunbooks(ctx, actor, in.Text, in.Limit)
			return runbookResults{append([]runbook.Result{}, found...)}, err
		})
	route(s, knowledge, spec{pattern: "PUT /runbooks/{name}", id: "add-runbook", summary: "Add or replace a runbook. The body is the Markdown, text or PDF file", file: true},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfRunbook
			RawBody []byte
		}) (agent.Added, error) {
			return s.agent.AddRunbook(ctx, actor, in.Name, in.RawBody)
		})
	route(s, knowledge, spec{pattern: "GET /runbooks/{name}", id: "get-runbook", summary: "Read a runbook's sections"},
		func(ctx context.Context, actor policy.Actor, in *OfRunbook) (agent.Runbook, error) {
			return s.agent.Runbook(ctx, actor, in.Name)
		})
	command(s, knowledge, spec{pattern: "DELETE /runbooks/{name}", id: "remove-runbook", summary: "Remove a runbook"},
		func(ctx context.Context, actor policy.Actor, in *OfRunbook) error {
			return s.agent.RemoveRunbook(ctx, actor, in.Name)
		})
	route(s, knowledge, spec{pattern: "GET /lessons", id: "list-lessons", summary: "List lessons, newest first"},
		func(ctx context.Context, actor policy.Actor, in *lessonQuery) (lessonPage, error) {
			found, err := s.agent.Lessons(ctx, actor,
				memory.Filter{Env: in.Env, Service: in.Service, Incident: in.Incident.ID, Retracted: in.Retracted, Before: in.Before, Limit: in.Limit})
			return lessonPage{found, next(found, in.Paged, func(l memory.Lesson) int64 { return l.ID })}, err
		})
	route(s, knowledge, spec{pattern: "POST /lessons", id: "add-lesson", summary: "Write a lesson", status: http.StatusCreated},
		func(ctx context.Context, actor policy.Actor, in *body[agent.Advice]) (memory.Lesson, error) {
			return s.agent.AddLesson(ctx, actor, in.Body)
		})
	command(s, knowledge, spec{pattern: "DELETE /lessons/{lesson}", id: "retract-lesson", summary: "Retract a lesson, which stays on record"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			ID int64 `path:"lesson" minimum:"1"`
		}) error {
			return s.agent.RetractLesson(ctx, actor, in.ID)
		})
	route(s, incidents, spec{pattern: "POST /tickets", id: "open-ticket", summary: "Have a customer's report investigated", status: http.StatusCreated},
		func(ctx context.Context, actor policy.Actor, in *body[ticket]) (incident.Incident, error) {
			return s.agent.OpenTicket(ctx, actor, incident.Ticket{ID: in.Body.ID, Env: in.Body.Env, Text: in.Body.Text})
		})
}
