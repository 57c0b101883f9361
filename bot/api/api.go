// Package api is the REST interface. Each route reads its parameters and calls
// one method of agent or policy, which authorises; the OpenAPI document is
// generated from the same types.
package api

import (
	"context"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/web"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// An API serves everything under /api/.
type API struct {
	bot   *bot.Bot
	agent *agent.Agent
	door  *web.Door
	mux   *http.ServeMux
	huma  huma.API
}

// New registers the routes.
func New(b *bot.Bot, door *web.Door, version string) *API {
	config := huma.DefaultConfig("Deputy", version)
	config.Info.Description = "Send a token from `deputy tokens create NAME` as `Authorization: Bearer`. It acts with that person's roles as they are now."
	// The stock page of documents loads from a CDN; the console has one that does not.
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "/api/openapi", "", "", nil
	config.RejectUnknownQueryParameters = true // a misspelt filter must not select everything
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	s := &API{bot: b, agent: b.Agent, door: door, mux: http.NewServeMux()}
	s.huma = humago.New(s.mux, config)
	s.incidentRoutes()
	s.proposalRoutes()
	s.eventRoutes()
	s.toolRoutes()
	s.knowledgeRoutes()
	s.peopleRoutes()
	s.statusRoutes()
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		web.Refuse(http.StatusNotFound, "There is no such route for "+r.Method+". /api/docs lists them.").Write(w)
	})
	return s
}

// schemaName keeps apart the types of the same name in different packages.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	if strings.HasSuffix(t.PkgPath(), "/audit") {
		return "Audit" + name
	}
	return name
}

// OpenAPI describes the routes.
func (s *API) OpenAPI() *huma.OpenAPI { return s.huma.OpenAPI() }

func (s *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	s.mux.ServeHTTP(w, r)
}

// A spec describes a route.
type spec struct {
	pattern, id, summary string
	status               int
	// reads marks a POST that changes nothing; file, a body that is a file and not JSON.
	reads, file bool
}

type actorKey struct{}

type body[T any] struct{ Body T }

// route registers a use case that answers with JSON.
func route[In, Out any](s *API, tag string, sp spec, run func(context.Context, policy.Actor, *In) (Out, error)) {
	huma.Register(s.huma, s.operation(tag, sp), func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := run(ctx, actorOf(ctx), in)
		return &body[Out]{out}, s.refusal(err)
	})
}

// command registers a use case that has nothing to answer.
func command[In any](s *API, tag string, sp spec, run func(context.Context, policy.Actor, *In) error) {
	huma.Register(s.huma, s.operation(tag, sp), func(ctx context.Context, in *In) (*struct{}, error) {
		return nil, s.refusal(run(ctx, actorOf(ctx), in))
	})
}

func actorOf(ctx context.Context) policy.Actor { return ctx.Value(actorKey{}).(policy.Actor) }

func (s *API) operation(tag string, sp spec) huma.Operation {
	method, path, _ := strings.Cut(sp.pattern, " ")
	writes := method != http.MethodGet && !sp.reads
	op := huma.Operation{Method: method, Path: "/api" + path, OperationID: sp.id, Summary: sp.summary, Tags: []string{tag}, DefaultStatus: sp.status,
		Security: []map[string][]string{{"token": {}}}, MaxBodyBytes: -1} // admit bounds the body
	if writes {
		op.Description = "Needs a token made with --write."
	}
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		if actor, err := s.admit(w, r, sp, writes); err != nil {
			web.Explain(err, s.agent.DB.Log).Write(w)
		} else {
			next(huma.WithValue(ctx, actorKey{}, actor))
		}
	}}
	return op
}

// admit runs before a body is read. It turns away early, and logs, what every use case would refuse.
func (s *API) admit(w http.ResponseWriter, r *http.Request, sp spec, writes bool) (policy.Actor, error) {
	actor, err := s.door.Bearer(r, "api")
	if err == nil && writes {
		err = policy.Act(r.Context(), s.agent.DB, actor, 0, strings.ReplaceAll(sp.id, "-", " "), func(tx *store.Tx, _ policy.Person) error {
			_, err := policy.Member(r.Context(), tx, actor)
			return err
		})
	}
	if err != nil || r.Method == http.MethodGet {
		return actor, err
	}
	if sp.file {
		_, err := web.ReadBody(w, r, web.MaxRunbook)
		return actor, err
	}
	r.Header.Set("Content-Type", "application/json") // curl -d says otherwise
	return actor, web.ReadJSON(w, r)
}

func (s *API) refusal(err error) error {
	if err == nil {
		return nil
	}
	p, header := web.Explain(err, s.agent.DB.Log), http.Header{}
	p.Header(header)
	return huma.ErrorWithHeaders(huma.NewError(p.Status, p.Detail), header)
}

// An incidentRef is an incident's number in a path or a query: INC-42 or 42.
type incidentRef struct{ incident.ID }

func (r *incidentRef) UnmarshalText(text []byte) (err error) {
	r.ID, err = incident.ParseID(string(text))
	return err
}

// OfIncident is the path of a route about one incident.
type OfIncident struct {
	Ref incidentRef `path:"id" doc:"INC-42 or 42"`
}

// Paged bounds a list.
type Paged struct {
	Limit int `query:"limit" minimum:"1" maximum:"500" default:"50"`
}

// next is the cursor after a page, or zero if the page is not full.
func next[T, Cursor any](page []T, p Paged, cursor func(T) Cursor) (c Cursor) {
	if len(page) == p.Limit {
		return cursor(page[len(page)-1])
	}
	return c
}

type text struct {
	Text string `json:"text"`
}
