// Package starter writes a first configuration, and the files that the chat platform and the senders of alerts need.
package starter

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Answers are what `deputy init` is told, by flag or at its prompts.
type Answers struct {
	Chat       string `placeholder:"NAME" help:"slack, discord or none. Default: none."`
	Channel    string `placeholder:"ID" help:"The id of the channel that gets incidents, or a link to it."`
	DiscordApp string `placeholder:"ID" help:"The Discord application's id, for the invite link."`
	Model      string `placeholder:"NAME" help:"dashscope, ollama or none. Default: none."`
	Region     string `placeholder:"NAME" help:"The DashScope key's region: singapore, beijing or virginia. Default: singapore."`
	Prometheus string `placeholder:"URL" help:"Where Deputy reads metrics."`
	Loki       string `placeholder:"URL" help:"Where Deputy reads logs."`
	PublicURL  string `placeholder:"URL" help:"Where people and the senders of alerts reach Deputy. Default: this machine only."`
	TeamOfOne  bool   `help:"Let one owner approve anything, even what they asked for."`

	// Secrets are those typed at a prompt, by the variable that stands for each otherwise.
	// They have no flags, since other users of a machine can read a command line.
	Secrets map[string]string `kong:"-"`
}

var regions = map[string]string{"singapore": "dashscope-intl", "beijing": "dashscope", "virginia": "dashscope-us"}

// A field is one answer, with the function that gives its one spelling.
type field struct {
	flag  string
	value *string
	tidy  func(string) (string, error)
}

func (a *Answers) chat() field { return field{"chat", &a.Chat, oneOf("slack", "discord", "none")} }
func (a *Answers) model() field {
	return field{"model", &a.Model, oneOf("dashscope", "ollama", "none")}
}
func (a *Answers) region() field {
	return field{"region", &a.Region, oneOf("singapore", "beijing", "virginia")}
}
func (a *Answers) app() field { return field{"discord-app", &a.DiscordApp, discordID} }

func (a *Answers) channel() field {
	if a.Chat == "discord" {
		return field{"channel", &a.Channel, discordID}
	}
	return field{"channel", &a.Channel, slackChannel}
}

func (a *Answers) addresses() []field {
	return []field{{"prometheus", &a.Prometheus, address}, {"loki", &a.Loki, address}, {"public-url", &a.PublicURL, address}}
}

func (f field) set(text string) (err error) {
	if text = strings.TrimSpace(text); text != "" {
		*f.value, err = f.tidy(text)
	}
	return err
}

func check(fields ...field) error {
	for _, f := range fields {
		given := *f.value
		*f.value = ""
		if err := f.set(given); err != nil {
			return fmt.Errorf("--%s: %w", f.flag, err)
		}
	}
	return nil
}

// Check gives each answer its one spelling, or names the flag that is wrong.
func (a *Answers) Check() error {
	if a.DiscordApp != "" {
		a.Chat = cmp.Or(a.Chat, "discord")
	}
	if a.Region != "" {
		a.Model = cmp.Or(a.Model, "dashscope")
	}
	if err := check(append(a.addresses(), a.chat(), a.model(), a.region(), a.app())...); err != nil {
		return err
	}
	switch {
	case a.Channel != "" && (a.Chat == "" || a.Chat == "none"):
		return errors.New("--channel needs --chat slack or --chat discord")
	case a.DiscordApp != "" && a.Chat != "discord":
		return errors.New("--discord-app needs --chat discord")
	case a.Region != "" && a.Model != "dashscope":
		return errors.New("--region needs --model dashscope")
	}
	return check(a.channel())
}

// oneOf also takes the first letters of a choice.
func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if i := slices.IndexFunc(choices, func(c string) bool { return strings.HasPrefix(c, strings.ToLower(text)) }); i >= 0 {
			return choices[i], nil
		}
		return "", errors.New("choose one of " + strings.Join(choices, ", "))
	}
}

// Each takes an id, or a link to what it names.
var (
	slackID   = regexp.MustCompile(`^(?:https://\S+/)?([CG][A-Z0-9]{8,})/?$`)
	snowflake = regexp.MustCompile(`^(?:https://[^/]+/(?:channels/\d+|developers/applications)/)?([1-9][0-9]{15,19})(?:/[a-z]*)?$`)
)

func slackChannel(text string) (string, error) {
	if m := slackID.FindStringSubmatch(text); m != nil {
		return m[1], nil
	}
	return "", errors.New("give the channel's id, such as C0123456789, and not its name; it is at the foot of the channel's details")
}

func discordID(text string) (string, error) {
	if m := snowflake.FindStringSubmatch(text); m != nil {
		return m[1], nil
	}
	return "", errors.New("give the id, such as 1100000000000000001; with Developer Mode on, Discord's menus have Copy ID")
}

func address(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery+u.Fragment != "" {
		return "", errors.New("give an address that starts with http:// or https:// and has no ? or #, such as http://localhost:9090")
	}
	return strings.TrimRight(u.String(), "/"), nil
}
