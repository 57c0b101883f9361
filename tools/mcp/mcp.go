// Package mcp attaches an outside MCP server. Only the tools that the operator
// names are offered, and what they return is bounded text like any other result.
// The server gets no sampling, roots or elicitation, and no link in a result is followed.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"deputy/internal/redact"
	"deputy/internal/remote"
)

// Config is one entry of sources.mcp. It has a url, for streamable HTTP, or a command, for stdio.
type Config struct {
	remote.Endpoint `yaml:",inline"`
	// Command is a program and its arguments. It runs with no shell, and gets only PATH, HOME and Env.
	Command []string                 `yaml:"command"`
	Env     map[string]redact.Secret `yaml:"env"`
	// Tools is the allowlist, by the server's own names. List only tools that read: Deputy calls them with no approval.
	Tools []string `yaml:"tools"`
	// Roles, if any, limit the tools to people who hold one of them. The default is none.
	Roles []string `yaml:"roles"`
	// IgnoreHints allows a tool that the server calls destructive, as some do by default. The default is false.
	IgnoreHints bool `yaml:"ignore_hints"`
}

// A Server is a connection that is made on first use, and again after it breaks.
type Server struct {
	name      string
	config    Config
	transport func() sdk.Transport
	// turn is a lock that a caller can give up waiting for. It guards current.
	turn    chan struct{}
	current *connection
}

type connection struct {
	*sdk.ClientSession
	tools map[string]*sdk.Tool
}

var (
	serverName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,19}$`)
	toolName   = regexp.MustCompile(`^[\w./-]{1,128}$`)
)

// New checks a configuration. It connects to nothing.
func New(name string, c Config) (*Server, error) {
	s := &Server{name: name, config: c, turn: make(chan struct{}, 1)}
	switch {
	case !serverName.MatchString(name):
		return nil, errors.New("the name must be up to 20 lower-case letters, digits, - or _")
	case (c.URL == "") == (len(c.Command) == 0):
		return nil, errors.New("give either url or command")
	case len(c.Tools) == 0:
		return nil, errors.New("list the read tools that Deputy may call, under tools")
	}
	for _, tool := range c.Tools {
		if !toolName.MatchString(tool) {
			return nil, fmt.Errorf("tools: %q is not a tool's exact name; patterns are not allowed", tool)
		}
	}
	if c.URL == "" {
		s.transport = s.program
		return s, nil
	}
	client, err := c.Client()
	s.transport = func() sdk.Transport {
		return &sdk.StreamableClientTransport{Endpoint: c.URL, HTTPClient: client, MaxRetries: -1, DisableStandaloneSSE: true}
	}
	return s, err
}

func (s *Server) program() sdk.Transport {
	cmd := exec.Command(s.config.Command[0], s.config.Command[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
	for name, value := range s.config.Env {
		cmd.Env = append(cmd.Env, name+"="+value.Reveal())
	}
	return &sdk.CommandTransport{Command: cmd, TerminateDuration: time.Second}
}

// Name is what evidence calls this source.
func (s *Server) Name() string { return s.name }

func (s *Server) connect(ctx context.Context) (*connection, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.current != nil {
		return s.current, nil
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "deputy", Version: "1"}, &sdk.ClientOptions{Capabilities: new(sdk.ClientCapabilities)})
	session, err := client.Connect(ctx, s.transport(), nil)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the MCP server %s: %w", s.name, err)
	}
	c := &connection{session, map[string]*sdk.Tool{}}
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			go session.Close()
			return nil, fmt.Errorf("cannot list the tools of %s: %w", s.name, err)
		}
		if s.allows(tool.Name) {
			c.tools[tool.Name] = tool
		}
	}
	s.current = c
	return c, nil
}

// drop forgets a connection that failed, so that the next call makes another.
func (s *Server) drop(c *connection) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.current == c {
		s.current = nil
		go c.Close()
	}
}

// Close ends the connection, and the program if there is one.
func (s *Server) Close() {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.current != nil {
		_ = s.current.Close()
		s.current = nil
	}
}

// Check connects, and names each allowlisted tool that cannot be used.
func (s *Server) Check(ctx context.Context, _ []string) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	if _, err := c.ListTools(ctx, nil); err != nil {
		s.drop(c)
		return fmt.Errorf("the MCP server %s does not answer: %w", s.name, err)
	}
	var faults []string
	for _, name := range s.config.Tools {
		if _, err := s.usable(c, name); err != nil {
			faults = append(faults, err.Error())
		}
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, " "))
	}
	return nil
}
