package discord

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/bwmarrin/discordgo"

	"deputy/bot/chat"
	"deputy/internal/remote"
)

// Discord allows a command 25 subcommands.
var subcommands = []struct{ name, does, takes string }{
	{"open", "Open an incident", "What is wrong"},
	{"list", "List incidents", "Which incidents"},
	{"status", "Show an incident", "The incident, such as INC-42"},
	{"ask", "Ask about an incident", "The incident, then your question"},
	{"propose", "Propose an action", "The incident, the service and the action"},
	{"note", "Add a note to the timeline", "The incident, then the note"},
	{"update", "Draft a status update", "The incident, then what to say"},
	{"resolve", "Resolve an incident", "The incident, such as INC-42"},
	{"postmortem", "Draft the postmortem", "The incident, such as INC-42"},
	{"ticket", "Investigate a customer's report", "What the customer wrote"},
	{"freeze", "Stop all actions", "Why"},
	{"unfreeze", "Allow actions again", "An environment, or nothing for all"},
	{"roles", "List, grant or revoke roles", "list, grant or revoke, then the person and the role"},
	{"whoami", "Show your id and roles", "Nothing more is needed"},
	{"login", "Get a link to the console", "Nothing more is needed"},
	{"help", "Show the commands", "A command"},
	{"mute", "Silence an alert for a time", "The incident, and for how long"},
	{"unmute", "End a mute", "The incident, such as INC-42"},
	{"merge", "Merge two incidents", "The two incidents"},
	{"split", "Split an incident", "The incident, and what to split off"},
	{"set", "Set the service or severity", "The incident, and what to set"},
	{"take", "Say that you are on it", "The incident, such as INC-42"},
	{"lessons", "List, add or retract lessons", "Nothing to list them, add and a text, or retract and a number"},
	{"drill", "Run a practice incident", "Nothing more is needed"},
}

type command struct {
	Type        int       `json:"type"`
	Name        string    `json:"name"`
	Description string    `json:"description,omitempty"`
	Options     []command `json:"options,omitempty"`
}

// register replaces the application's commands. Doing so with no change costs none of the day's allowance.
func (c *Chat) register(ctx context.Context) error {
	var app struct{ ID string }
	if err := c.do(ctx, call{method: "GET", path: "applications/@me", out: &app}); err != nil {
		return err
	}
	slash := command{int(discordgo.ChatApplicationCommand), c.config.Command, "Open, inspect or resolve an incident", nil}
	for _, s := range subcommands {
		text := command{int(discordgo.ApplicationCommandOptionString), "text", s.takes, nil}
		slash.Options = append(slash.Options, command{int(discordgo.ApplicationCommandOptionSubCommand), s.name, s.does, []command{text}})
	}
	save := command{Type: int(discordgo.MessageApplicationCommand), Name: "Save to timeline"}
	return c.do(ctx, call{method: "PUT", path: "applications/" + app.ID + "/commands", in: []command{slash, save}})
}

var permissions = []struct {
	bit  int64
	name string
}{
	{discordgo.PermissionViewChannel, "View Channel"},
	{discordgo.PermissionSendMessages, "Send Messages"},
	{discordgo.PermissionEmbedLinks, "Embed Links"},
	{discordgo.PermissionAttachFiles, "Attach Files"},
	{discordgo.PermissionReadMessageHistory, "Read Message History"},
	{discordgo.PermissionCreatePublicThreads, "Create Public Threads"},
	{discordgo.PermissionSendMessagesInThreads, "Send Messages in Threads"},
}

// InviteURL returns the link that adds the bot to a server, with the permissions it needs.
func InviteURL(applicationID string) string {
	var bits int64
	for _, p := range permissions {
		bits |= p.bit
	}
	return fmt.Sprintf("https://discord.com/oauth2/authorize?client_id=%s&scope=bot+applications.commands&permissions=%d", url.QueryEscape(applicationID), bits)
}

// Check tries the token, the transport, and the default channel with the others given. It posts nothing.
func (c *Chat) Check(ctx context.Context, channels []string) error {
	self, err := c.user(ctx)
	if refusedToken(err) {
		return errToken
	} else if err != nil {
		return err
	}
	var app struct {
		ID       string
		Key      string `json:"verify_key"`
		Endpoint string `json:"interactions_endpoint_url"`
	}
	if err := c.do(ctx, call{method: "GET", path: "applications/@me", out: &app}); err != nil {
		return err
	}
	var faults []error
	switch {
	case len(c.key) == 0 && app.Endpoint != "":
		faults = append(faults, errors.New("the Discord application has an Interactions Endpoint URL, so the gateway hears no commands; clear it, or set discord.public_key"))
	case len(c.key) > 0 && !strings.EqualFold(app.Key, strings.TrimSpace(c.config.PublicKey)):
		faults = append(faults, errors.New("discord.public_key is not this application's; copy it from General Information"))
	case len(c.key) > 0 && app.Endpoint == "":
		faults = append(faults, errors.New("the Discord application has no Interactions Endpoint URL; set it to Deputy's public address followed by /discord/interactions"))
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(append([]string{c.config.Channel}, channels...)))) {
		faults = append(faults, c.checkChannel(ctx, app.ID, self.ID, id))
	}
	return errors.Join(faults...)
}

func (c *Chat) checkChannel(ctx context.Context, app, self, id string) error {
	var found channel
	err := c.do(ctx, call{method: "GET", path: "channels/" + url.PathEscape(id), out: &found})
	if errors.Is(explain(err, chat.Place{}), chat.ErrChannel) {
		return fmt.Errorf("the bot cannot see Discord channel %s; check the id, grant View Channel, or invite the bot: %s", id, InviteURL(app))
	} else if err != nil {
		return err
	}
	if found.Type != discordgo.ChannelTypeGuildText && found.Type != discordgo.ChannelTypeGuildNews {
		return fmt.Errorf("the Discord channel %s cannot have a thread under a message; choose a text channel", id)
	}
	granted, err := c.api.UserChannelPermissions(self, id, discordgo.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("discord channel %s: %w", id, remote.WithoutURL(err))
	}
	var missing []string
	for _, p := range permissions {
		if granted&(p.bit|discordgo.PermissionAdministrator) == 0 {
			missing = append(missing, p.name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("in Discord channel %s the bot lacks %s; grant each in the channel's permissions", id, strings.Join(missing, ", "))
	}
	return nil
}
