// Package config reads deputy.yaml. Each section's type belongs to the package
// that uses it; this one joins them, fills in ${NAME} and names the line of a mistake.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"deputy/agent"
	"deputy/agent/model"
	"deputy/bot"
	"deputy/bot/discord"
	"deputy/bot/server"
	"deputy/bot/slack"
	"deputy/internal/redact"
	"deputy/internal/telemetry/otlp"
	"deputy/policy"
	"deputy/tools/action"
	"deputy/tools/action/kube"
	"deputy/tools/docker"
	"deputy/tools/github"
	"deputy/tools/kubernetes"
	"deputy/tools/loki"
	"deputy/tools/lookup"
	"deputy/tools/mcp"
	"deputy/tools/opensearch"
	"deputy/tools/pagerduty"
	"deputy/tools/prometheus"
	"deputy/tools/sqlquery"
)

// A Config is the whole file. Every section is optional.
type Config struct {
	// Listen defaults to 127.0.0.1:8080.
	Listen string `yaml:"listen"`
	// DatabaseURL defaults to $DATABASE_URL. With neither, Deputy runs its own Postgres in DataDir.
	DatabaseURL redact.Secret `yaml:"database_url"`
	// DataDir defaults to $XDG_DATA_HOME/deputy, then ~/.local/share/deputy.
	DataDir string `yaml:"data_dir"`

	Bot       bot.Config        `yaml:",inline"`
	Agent     agent.Config      `yaml:",inline"`
	Server    server.Config     `yaml:",inline"`
	Tracing   otlp.Config       `yaml:"tracing"`
	Model     model.Config      `yaml:"model"`
	Slack     *slack.Config     `yaml:"slack"`
	Discord   *discord.Config   `yaml:"discord"`
	PagerDuty *pagerduty.Config `yaml:"pagerduty"`
	Policy    policy.Config     `yaml:"policy"`
	Publish   action.Publishing `yaml:"publish"`

	// Production is the top level's sources and services.
	Production   Environment            `yaml:",inline"`
	Environments map[string]Environment `yaml:"environments"`
}

// An Environment has its own sources and services.
type Environment struct {
	// Aliases are other values of the env label that mean this environment.
	Aliases  []string                 `yaml:"aliases"`
	Sources  Sources                  `yaml:"sources"`
	Services map[string]agent.Service `yaml:"services"`
}

// Sources are what Deputy reads.
type Sources struct {
	Prometheus    *prometheus.Config       `yaml:"prometheus"`
	Loki          *loki.Config             `yaml:"loki"`
	OpenSearch    *opensearch.Config       `yaml:"opensearch"`
	Elasticsearch *opensearch.Config       `yaml:"elasticsearch"`
	Kubernetes    *Kubernetes              `yaml:"kubernetes"`
	Docker        *docker.Config           `yaml:"docker"`
	GitHub        *github.Config           `yaml:"github"`
	SQL           *sqlquery.Config         `yaml:"sql"`
	Lookups       map[string]lookup.Config `yaml:"lookups"`
	MCP           map[string]mcp.Config    `yaml:"mcp"`
}

// Kubernetes is a cluster, and the actions that are allowed there by namespace and label.
type Kubernetes struct {
	kubernetes.Config `yaml:",inline"`
	Allow             []kube.Allowance `yaml:"allow"`
}

const maxSize = 10 << 20

// Load reads a file. With no path it reads ./deputy.yaml if there is one, and otherwise gives the defaults.
func Load(path string) (*Config, error) {
	name := cmp.Or(path, "deputy.yaml")
	file, err := os.Open(name)
	if path == "" && errors.Is(err, os.ErrNotExist) {
		return Parse(nil, ".", os.LookupEnv)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w; check --config, or write one with `deputy init`", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	} else if len(text) > maxSize {
		return nil, fmt.Errorf("%s is over 10 MiB, which no configuration needs", name)
	}
	c, err := Parse(text, filepath.Dir(name), os.LookupEnv)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return c, nil
}

// Parse reads a configuration whose relative paths start from dir.
func Parse(text []byte, dir string, lookup func(string) (string, bool)) (*Config, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c, getenv := new(Config), func(name string) string { value, _ := lookup(name); return value }
	if err := decode(text, c, lookup, paths{dir, getenv("HOME")}); err != nil {
		return nil, err
	}
	c.Listen = cmp.Or(c.Listen, "127.0.0.1:8080")
	c.DatabaseURL = cmp.Or(c.DatabaseURL, redact.Secret(getenv("DATABASE_URL")))
	switch {
	case c.DataDir != "":
	case getenv("XDG_DATA_HOME") != "":
		c.DataDir = filepath.Join(getenv("XDG_DATA_HOME"), "deputy")
	default:
		c.DataDir = filepath.Join(cmp.Or(getenv("HOME"), dir), ".local", "share", "deputy")
	}
	return c, nil
}
