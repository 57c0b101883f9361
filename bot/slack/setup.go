package slack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	slackgo "github.com/slack-go/slack"
)

var scopes = []string{
	"app_mentions:read", "channels:history", "channels:read", "chat:write", "commands", "files:write", "groups:history", "groups:read",
}

// Manifest returns the app's manifest in YAML: for Socket Mode, or for HTTP if there is a public URL.
func Manifest(command, publicURL string) string {
	endpoint := func(key, path string) string {
		if publicURL == "" {
			return ""
		}
		return fmt.Sprintf("\n%s: %q", key, strings.TrimRight(publicURL, "/")+"/slack/"+path)
	}
	return fmt.Sprintf(`display_information:
  name: Deputy
  description: Diagnoses incidents, and runs the fix that you approve
features:
  bot_user:
    display_name: deputy
    always_online: true
  shortcuts:
    - name: Save to timeline
      type: message
      callback_id: %s
      description: Add this message to the incident's timeline
  slash_commands:
    - command: %q
      description: Open, inspect or resolve an incident
      usage_hint: open, list, status, ask, propose, resolve, help
      should_escape: true%s
oauth_config:
  scopes:
    bot:
      - %s
settings:
  socket_mode_enabled: %t
  interactivity:
    is_enabled: true%s
  event_subscriptions:
    bot_events:
      - app_mention%s
`, saveShortcut, "/"+commandName(command), endpoint("      url", "commands"), strings.Join(scopes, "\n      - "),
		publicURL == "", endpoint("    request_url", "interactions"), endpoint("    request_url", "events"))
}

// Check tries both tokens, the scopes, and the default channel with the others given. It posts nothing.
func (c *Chat) Check(ctx context.Context, channels []string) error {
	self, err := c.api.AuthTestContext(ctx)
	if code(err) != "" {
		return fmt.Errorf("slack.bot_token was refused (%w); copy it again from OAuth & Permissions", err)
	} else if err != nil {
		return explain(err)
	}
	var faults []error
	// A proxy may drop the header, and then there is nothing to compare.
	if header := self.Header.Get("X-OAuth-Scopes"); header != "" {
		granted := strings.Split(strings.ReplaceAll(header, " ", ""), ",")
		if missing := slices.DeleteFunc(slices.Clone(scopes), func(s string) bool { return slices.Contains(granted, s) }); len(missing) > 0 {
			faults = append(faults, fmt.Errorf("the Slack app lacks %s; add each under OAuth & Permissions and reinstall the app", strings.Join(missing, ", ")))
		}
	}
	if c.config.AppToken != "" {
		if _, _, err := c.api.StartSocketModeContext(ctx); err != nil {
			faults = append(faults, fmt.Errorf("slack.app_token does not work (%w); make an app-level token with the scope connections:write", explain(err)))
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(append([]string{c.config.Channel}, channels...)))) {
		channel, err := c.api.GetConversationInfoContext(ctx, &slackgo.GetConversationInfoInput{ChannelID: id})
		switch {
		case code(err) == "channel_not_found":
			faults = append(faults, fmt.Errorf("the bot cannot see Slack channel %s; check the id, and type /invite @%s there", id, self.User))
		case err != nil:
			faults = append(faults, fmt.Errorf("channel %s: %w", id, explain(err)))
		case channel.IsArchived:
			faults = append(faults, fmt.Errorf("the Slack channel %s is archived; unarchive it or choose another", id))
		case !channel.IsMember:
			faults = append(faults, fmt.Errorf("the bot is not in Slack channel %s; type /invite @%s there", id, self.User))
		}
	}
	return errors.Join(faults...)
}
