package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
	"deputy/tools"
)

func (s *Server) allows(name string) bool { return slices.Contains(s.config.Tools, name) }

// usable refuses a tool that the server lacks or calls destructive.
func (s *Server) usable(c *connection, name string) (*sdk.Tool, error) {
	tool := c.tools[name]
	if tool == nil {
		return nil, incident.NotFound("The MCP server %s has no tool named %s.", s.name, name)
	}
	if hints := tool.Annotations; hints != nil && !hints.ReadOnlyHint && hints.DestructiveHint != nil && *hints.DestructiveHint && !s.config.IgnoreHints {
		return nil, incident.Forbidden("The MCP server %s calls %s destructive, so Deputy will not call it. If it only reads, set ignore_hints.", s.name, name)
	}
	return tool, nil
}

// Tools returns the allowlisted tools, each named SERVER_TOOL. It returns them even with an
// error: those of a server that is down take any arguments, and work once it is back.
func (s *Server) Tools(ctx context.Context) ([]tools.Tool, error) {
	c, err := s.connect(ctx)
	if err == nil {
		err = s.Check(ctx, nil)
	}
	var all []tools.Tool
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.config.Tools))) {
		// Function names for a model are 64 letters, digits, - and _ at most.
		own := s.name + "_" + strings.NewReplacer(".", "_", "/", "_").Replace(name)
		t := tools.Tool{Name: own[:min(len(own), 64)], Description: fmt.Sprintf("Call %s on %s.", name, s.name), Roles: s.config.Roles,
			Schema: &jsonschema.Schema{Type: "object"}}
		described := false
		if c != nil {
			found, err := s.usable(c, name)
			if err != nil {
				continue
			}
			described = describe(&t, found)
		}
		t.Run = func(ctx context.Context, _ tools.Scope, args json.RawMessage) (tools.Result, error) {
			return s.call(ctx, name, args, described)
		}
		all = append(all, t)
	}
	return all, err
}

// describe takes the server's words for a tool, and reports whether its schema can be used.
func describe(t *tools.Tool, found *sdk.Tool) bool {
	if text := phrase.OneLine(found.Description); text != "" {
		t.Description = incident.Shorten(redact.Text(text), 300) // a small model's context is short
	}
	schema := new(jsonschema.Schema)
	text, err := json.Marshal(found.InputSchema)
	if err != nil || json.Unmarshal(text, schema) != nil || schema.Type != "object" {
		return false
	}
	schema.Schema = "" // servers name drafts that the validator would refuse outright
	if _, err := schema.Resolve(nil); err != nil {
		return false
	}
	t.Schema = schema
	return true
}

func (s *Server) call(ctx context.Context, name string, args json.RawMessage, described bool) (r tools.Result, err error) {
	c, err := s.connect(ctx)
	if err != nil {
		return r, err
	}
	tool, err := s.usable(c, name)
	if err != nil {
		return r, err
	}
	answer, err := c.CallTool(ctx, &sdk.CallToolParams{Name: name, Arguments: args})
	if err != nil {
		s.drop(c)
		return r, fmt.Errorf("%s did not answer %s: %w", s.name, name, err)
	}
	r.Source, r.Query, r.Link = s.name, name+" "+string(args), s.config.LinkURL
	if r.Text, r.Cut = textOf(answer); answer.IsError {
		hint := ""
		if schema, err := json.Marshal(tool.InputSchema); err == nil && !described {
			hint = " Its arguments: " + string(schema)
		}
		return tools.Result{}, incident.Unavailable("%s", redact.Text(fmt.Sprintf("%s refused %s: %s%s", s.name, name, incident.Shorten(r.Text, 400), incident.Shorten(hint, 800))))
	}
	if json.Valid([]byte(r.Text)) && len(r.Text) <= tools.MaxText {
		r.Data = json.RawMessage(r.Text)
	}
	return r, nil
}

// textOf joins a result's text, and reports whether images, sounds or links were left out.
func textOf(answer *sdk.CallToolResult) (text string, cut bool) {
	var parts []string
	for _, content := range answer.Content {
		if t, ok := content.(*sdk.TextContent); ok {
			parts = append(parts, t.Text)
		} else if e, ok := content.(*sdk.EmbeddedResource); ok && e.Resource != nil && e.Resource.Text != "" {
			parts = append(parts, e.Resource.Text)
		} else {
			cut = true
		}
	}
	if len(parts) == 0 && answer.StructuredContent != nil {
		structured, _ := json.Marshal(answer.StructuredContent) // it was read from JSON
		return string(structured), cut
	}
	return strings.Join(parts, "\n"), cut
}
