package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"deputy/agent"
	"deputy/bot/web"
	"deputy/internal/incident"
)

func readOnly(name, description string) *sdk.Tool {
	return &sdk.Tool{Name: name, Description: description, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true}}
}

// A ref is an incident's number, which models write as INC-42, "42" or 42.
type ref string

func (r *ref) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*r = ref(strings.Trim(string(text), `"`))
	}
	return nil
}

// optional is 0 for an empty ref.
func (r ref) optional() (incident.ID, error) {
	if r == "" {
		return 0, nil
	}
	return incident.ParseID(string(r))
}

func refSchema(description string) *jsonschema.Schema {
	return &jsonschema.Schema{Description: description, AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "integer"}}}
}

// addTool offers a registry's tool, with two more arguments that say where it reads. A tool's own argument of the same name wins.
func (s session) addTool(server *sdk.Server, c agent.Capability) error {
	schema := new(jsonschema.Schema)
	if err := json.Unmarshal(c.Schema, schema); err != nil {
		return err
	}
	added := map[string]*jsonschema.Schema{
		"incident":    refSchema("Read within this incident, such as INC-42. Without it, the last hour is read."),
		"environment": {Type: "string", Description: "One of: " + strings.Join(c.Environments, ", ") + ". The default is production."},
	}
	if schema.Type = "object"; schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{}
	}
	for name, property := range added {
		if schema.Properties[name] != nil {
			delete(added, name)
		} else {
			schema.Properties[name] = property
		}
	}
	tool := readOnly(c.Name, c.Description)
	tool.InputSchema = schema
	server.AddTool(tool, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		call, err := split(c.Name, r.Params.Arguments, added)
		if err != nil {
			return answer(s, "", err)
		}
		found, err := s.agent.CallTool(ctx, s.actor, call)
		return answer(s, found, err)
	})
	return nil
}

// split takes the added arguments out of a call.
func split(name string, text json.RawMessage, added map[string]*jsonschema.Schema) (call agent.ToolCall, err error) {
	args := map[string]json.RawMessage{}
	if len(text) > 0 && string(text) != "null" && json.Unmarshal(text, &args) != nil {
		return call, incident.Invalid("The arguments of %s must be an object.", name)
	}
	where := map[string]ref{}
	for key := range added {
		var value ref
		_ = value.UnmarshalJSON(args[key]) // it takes anything
		where[key] = value
		delete(args, key)
	}
	call.Name, call.Env = name, string(where["environment"])
	if call.Incident, err = where["incident"].optional(); err != nil {
		return call, err
	}
	call.Args, err = json.Marshal(args)
	return call, err
}

// answer gives a result as JSON, or a refusal as the tool's error, which a model can read and mend.
func answer[T any](s session, result T, err error) (*sdk.CallToolResult, error) {
	text, encoding := json.Marshal(result)
	if err = errors.Join(err, encoding); err != nil {
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: web.Explain(err, s.agent.DB.Log).Detail}}}, nil
	}
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: string(text)}}, StructuredContent: json.RawMessage(text)}, nil
}

type listing struct {
	State    string `json:"state,omitempty" jsonschema:"open, resolved, or one state, such as awaiting approval"`
	Env      string `json:"environment,omitempty"`
	Service  string `json:"service,omitempty"`
	Severity string `json:"severity,omitempty" jsonschema:"critical, high, warning or info"`
	Before   int64  `json:"before,omitempty" jsonschema:"the last id of the previous page"`
	Limit    int    `json:"limit,omitempty" jsonschema:"500 at most; the default is 50"`
}

func (s session) listIncidents(ctx context.Context, _ *sdk.CallToolRequest, in listing) (*sdk.CallToolResult, any, error) {
	var page struct {
		Incidents []incident.Incident `json:"incidents"`
	}
	f, err := agent.ParseFilter(in.State, in.Severity, "")
	if err == nil {
		f.Env, f.Service, f.Before, f.Limit = in.Env, in.Service, incident.ID(in.Before), min(in.Limit, 500)
		page.Incidents, err = s.agent.Incidents(ctx, s.actor, f)
	}
	result, err := answer(s, page, err)
	return result, nil, err
}

type reading struct {
	Incident ref `json:"incident"`
}

var readingSchema = &jsonschema.Schema{Type: "object", Required: []string{"incident"},
	Properties: map[string]*jsonschema.Schema{"incident": refSchema("Such as INC-42.")}}

func (s session) getIncident(ctx context.Context, _ *sdk.CallToolRequest, in reading) (*sdk.CallToolResult, any, error) {
	var v *agent.View
	id, err := incident.ParseID(string(in.Incident))
	if err == nil {
		v, err = s.agent.Incident(ctx, s.actor, id)
	}
	result, err := answer(s, v, err)
	return result, nil, err
}
