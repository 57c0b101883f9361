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
