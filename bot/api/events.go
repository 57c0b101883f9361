package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"deputy/agent"
	"deputy/internal/audit"
	"deputy/internal/incident"
	"deputy/policy"
)

const history = "Events, audit and replay"

// Matching selects events.
type Matching struct {
	Incident incidentRef `query:"incident"`
	Kind     string      `query:"kind" doc:"Such as decided, refused, roles or access"`
	Actor    string      `query:"actor" doc:"A person's name"`
}

func (m Matching) filter(before int64, limit int) agent.EventFilter {
	return agent.EventFilter{Incident: m.Incident.ID, Kind: incident.EventKind(m.Kind), Actor: m.Actor, Before: before, Limit: limit}
}

type eventQuery struct {
	Matching
	Before int64 `query:"before" minimum:"0" doc:"The previous page's next"`
	Paged
}

// An EventPage is one page of the log.
type EventPage struct {
	Events []incident.Event `json:"events"`
	Next   int64            `json:"next,omitempty" doc:"Pass it as before, for older ones"`
}

type auditPage struct {
	Head string `json:"head" doc:"The chain's head. Keep it elsewhere, and verify it later"`
	EventPage
}

func (s *API) eventRoutes() {
	route(s, history, spec{pattern: "GET /events", id: "list-events", summary: "List events, newest first"}, s.listEvents)
	stream := s.operation(history, spec{pattern: "GET /events/stream", id: "stream-events", summary: "Follow events, as server-sent events"})
	stream.Responses = map[string]*huma.Response{"200": {Description: "Each message's id is its position, and its data is one event.", Content: map[string]*huma.MediaType{
		"text/event-stream": {Schema: s.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[agent.SealedEvent](), true, "")}}}}
	huma.Register(s.huma, stream, s.streamEvents)
	route(s, history, spec{pattern: "GET /audit", id: "read-audit", summary: "List events, with the audit chain's head"},
		func(ctx context.Context, actor policy.Actor, in *eventQuery) (auditPage, error) {
			head, err := s.agent.AuditHead(ctx, actor)
			if err != nil {
				return auditPage{}, err
			}
			page, err := s.listEvents(ctx, actor, in)
			return auditPage{head.String(), page}, err
		})
	route(s, history, spec{pattern: "GET /audit/verify", id: "verify-audit", summary: "Check the whole log against its chain (admin)"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			Head string `query:"head" doc:"A head that you kept"`
		}) (audit.Report, error) {
			return s.agent.VerifyAudit(ctx, actor, in.Head)
		})
	route(s, history, spec{pattern: "GET /incidents/{id}/replay", id: "replay-incident", summary: "Retell an incident from its events"},
		func(ctx context.Context, actor policy.Actor, in *OfIncident) (agent.Replay, error) {
			return s.agent.Replay(ctx, actor, in.Ref.ID)
		})
	route(s, history, spec{pattern: "GET /incidents/{id}/rerun", id: "rerun-diagnosis", summary: "Diagnose the stored data again, by the rules, and compare"},
		func(ctx context.Context, actor policy.Actor, in *struct {
			OfIncident
			Look int `query:"look" minimum:"0" doc:"Which diagnosis. The default is the latest"`
		}) (agent.Rerun, error) {
			return s.agent.Rerun(ctx, actor, in.Ref.ID, in.Look, agent.Offline{})
		})
}

func (s *API) listEvents(ctx context.Context, actor policy.Actor, in *eventQuery) (EventPage, error) {
	found, err := s.agent.Events(ctx, actor, in.filter(in.Before, in.Limit))
	return EventPage{found, next(found, in.Paged, func(e incident.Event) int64 { return e.ID })}, err
}

type streamQuery struct {
	Matching
	After string `query:"after" pattern:"^[0-9]{1,18}$" doc:"A position; 0 is the beginning. The default is now"`
	Last  string `header:"Last-Event-ID" pattern:"^[0-9]{1,18}$" doc:"Overrides after, when a client reconnects"`
}

func (s *API) streamEvents(ctx context.Context, in *streamQuery) (*huma.StreamResponse, error) {
	head, err := s.agent.AuditHead(ctx, actorOf(ctx))
	if err != nil {
		return nil, s.refusal(err)
	}
	after := head.Position
	for _, given := range []string{in.After, in.Last} {
		if n, err := strconv.ParseInt(given, 10, 64); err == nil {
			after = min(n, head.Position)
		}
	}
	return &huma.StreamResponse{Body: func(c huma.Context) {
		r, w := humago.Unwrap(c)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no")
		s.follow(w, r, in.filter(0, 500), after)
	}}, nil
}

// follow sends events until the client leaves, the server stops, or the token or its person's last role is revoked.
func (s *API) follow(w http.ResponseWriter, r *http.Request, f agent.EventFilter, after int64) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{}) // the server's would end the stream
	for spoke := (time.Time{}); ; {
		actor, err := s.door.Identify(r, "api")
		if err != nil {
			return
		}
		events, next, err := s.agent.EventsAfter(r.Context(), actor, f, after)
		if err != nil {
			return
		}
		_ = control.SetWriteDeadline(time.Now().Add(30 * time.Second))
		for _, e := range events {
			data, _ := json.Marshal(e) // it was read from JSON
			fmt.Fprintf(w, "id: %d\ndata: %s\n\n", e.Position, data)
		}
		if time.Since(spoke) > 15*time.Second { // keeps proxies from hanging up, and tells a client where to resume
			fmt.Fprintf(w, ": alive\nid: %d\n\n", next)
			spoke = time.Now()
		}
		if control.Flush() != nil {
			return
		}
		pause := 500 * time.Millisecond
		if next != after {
			after, pause = next, 0
		}
		select {
		case <-r.Context().Done():
			return
		case <-s.door.Closing.Done():
			return
		case <-time.After(pause):
		}
	}
}
