package starter

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A Prompt reads one line, unseen if it is secret. It reports false when the person gives up.
type Prompt func(question string, secret bool) (string, bool)

// ErrStopped says that the person left before the last question.
var ErrStopped = errors.New("stopped, and nothing was written")

// Interview asks for what the flags left out.
func (a *Answers) Interview(out io.Writer, prompt Prompt) error {
	stopped := false
	ask := func(f field, question, usual string, secret bool) {
		for *f.value == "" && !stopped {
			text, ok := prompt(fmt.Sprintf("%s [%s]: ", question, cmp.Or(usual, "later")), secret)
			if stopped = !ok; stopped {
				return
			}
			err := f.set(cmp.Or(text, usual))
			if err == nil {
				return
			}
			fmt.Fprintf(out, "  Please %v.\n", err)
		}
	}
	a.Secrets = map[string]string{}
	askSecret := func(variable, question, prefix string) {
		var value string
		ask(field{value: &value, tidy: func(text string) (string, error) {
			if !strings.HasPrefix(text, prefix) {
				return "", errors.New("paste the one that starts with " + prefix)
			}
			return text, nil
		}}, question, "", true)
		a.Secrets[variable] = value
	}

	fmt.Fprintln(out, "Enter takes the answer in brackets. Secrets are not shown as you paste them, and can wait until your app exists.")
	if ask(a.chat(), "Chat: slack, discord or none?", "slack", false); a.Chat == "slack" {
		askSecret("SLACK_BOT_TOKEN", "The Slack app's bot token", "xoxb-")
		askSecret("SLACK_APP_TOKEN", "Its app-level token", "xapp-")
	} else if a.Chat == "discord" {
		ask(a.app(), "The application's id, from https://discord.com/developers/applications", "", false)
		askSecret("DISCORD_TOKEN", "Its bot's token", "")
	}
	if a.Chat != "none" {
		ask(a.channel(), "The id of the channel for incidents", "", false)
	}
	if ask(a.model(), "Qwen: dashscope, ollama or none?", "none", false); a.Model == "dashscope" {
		ask(a.region(), "The key's region: singapore, beijing or virginia?", "singapore", false)
		askSecret("DASHSCOPE_API_KEY", "The DashScope key", "sk-")
	}
	for i, question := range []string{"Prometheus's address", "Loki's address", "The address at which others reach Deputy"} {
		ask(a.addresses()[i], question, "", false)
	}
	if !a.TeamOfOne {
		var alone string
		ask(field{value: &alone, tidy: oneOf("yes", "no")}, "Are you the only person who will approve fixes?", "no", false)
		a.TeamOfOne = alone == "yes"
	}
	if stopped {
		return ErrStopped
	}
	return nil
}
