package bot

import (
	"fmt"
	"slices"
	"strings"

	"deputy/internal/incident"
)

// A Route sends the incidents that meet all its conditions to other channels. The first that matches wins.
type Route struct {
	Service  string `yaml:"service"`
	Team     string `yaml:"team"` // a service's team, or an alert's team label
	Severity string `yaml:"severity"`
	Env      string `yaml:"env"`

	Slack   string `yaml:"slack"`
	Discord string `yaml:"discord"`
}

func checkRoutes(routes []Route) error {
	for i, r := range routes {
		if r.Slack+r.Discord == "" {
			return fmt.Errorf("route %d names no slack or discord channel", i+1)
		}
		if _, known := incident.ParseSeverity(r.Severity); r.Severity != "" && !known {
			return fmt.Errorf("route %d: severity %q is not critical, high, warning or info", i+1, r.Severity)
		}
	}
	return nil
}

func (r Route) channel(platform string) string {
	return map[string]string{"slack": r.Slack, "discord": r.Discord}[platform]
}

// Channels lists every channel that a destination may be asked to post in.
func (c Config) Channels(to Destination) []string {
	channels := []string{to.Channel}
	for _, r := range c.Routes {
		if id := r.channel(to.Platform()); id != "" && !slices.Contains(channels, id) {
			channels = append(channels, id)
		}
	}
	return channels
}

func (b *Bot) channelFor(to Destination, inc incident.Incident, alerts []incident.Alert) string {
	if inc.Drill {
		return to.Channel // a route would take the simulated services for the team's
	}
	env := b.Agent.Environment(inc.Env)
	var teams []string
	for _, service := range inc.Services {
		teams = append(teams, env.Services[service].Team)
	}
	for _, al := range alerts {
		teams = append(teams, al.Labels["team"])
	}
	among := func(want string, have []string) bool {
		return want == "" || slices.ContainsFunc(have, func(s string) bool { return strings.EqualFold(s, want) })
	}
	for _, r := range b.Routes {
		severity, _ := incident.ParseSeverity(r.Severity)
		if r.channel(to.Platform()) != "" && among(env.Service(r.Service), inc.Services) && among(r.Team, teams) &&
			(r.Severity == "" || severity == inc.Severity) && (r.Env == "" || b.Agent.Environment(r.Env).Name == inc.Env) {
			return r.channel(to.Platform())
		}
	}
	return to.Channel
}
