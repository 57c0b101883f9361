package starter

import (
	"cmp"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"deputy/bot/discord"
	"deputy/cmd/deputy/config"
	"deputy/deploy"
)

//go:embed templates
var templates embed.FS

// A plan is what the templates are filled from.
type plan struct {
	Answers
	Config, Folder                  string
	AlertmanagerToken, GrafanaToken string
	// Unset are the variables that the configuration reads and the environment lacks.
	Unset []string
}

// Setting writes a value, or else the variable that stands for it.
func (p *plan) Setting(value, variable string) string {
	if value = cmp.Or(value, p.Secrets[variable]); value != "" {
		return literal(value)
	}
	if os.Getenv(variable) == "" {
		p.Unset = append(p.Unset, variable)
	}
	return "${" + variable + "}"
}

// literal keeps a value text, to YAML and to the configuration's variables.
func literal(value string) string { return strconv.Quote(config.Escape(value)) }

// shell quotes a word for a command that people will paste.
func shell(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// Hook is the address of a webhook.
func (p *plan) Hook(name string) string {
	return cmp.Or(p.PublicURL, "http://127.0.0.1:8080") + "/webhooks/" + name
}

// DashScope is the address of the key's region.
func (p *plan) DashScope() string {
	return "https://" + regions[cmp.Or(p.Region, "singapore")] + ".aliyuncs.com/compatible-mode/v1"
}

// Invite is the link that adds the bot to a Discord server.
func (p *plan) Invite() string { return discord.InviteURL(cmp.Or(p.DiscordApp, "APPLICATION_ID")) }

// folderOf is where the files that go with a configuration are written.
func folderOf(file string) string {
	return strings.TrimSuffix(file, filepath.Ext(file)) + "-setup"
}

// Vacant refuses to replace a configuration, whose tokens its senders already hold.
func Vacant(file string) error {
	for _, path := range []string{file, folderOf(file)} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists, and nothing was written; move it away, or name another file with --config", path)
		}
	}
	return nil
}

// Write makes the configuration and its folder of snippets, which only their owner can read, and says what to do next.
func Write(out io.Writer, a Answers, file string) (err error) {
	p := &plan{Answers: a, Config: file, Folder: folderOf(file), AlertmanagerToken: rand.Text(), GrafanaToken: rand.Text()}
	all, err := template.New("").Funcs(template.FuncMap{"literal": literal, "quote": strconv.Quote, "shell": shell}).ParseFS(templates, "templates/*")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	} else if err := os.Mkdir(p.Folder, 0o700); err != nil {
		return err
	}
	if a.Chat != "discord" {
		err = create(filepath.Join(p.Folder, "slack-manifest.yaml"), deploy.SlackManifest)
	}
	for _, name := range []string{"alertmanager.yml", "grafana.yaml", "pagerduty.txt", "deputy.yaml"} {
		var text strings.Builder
		path := filepath.Join(p.Folder, name)
		if name == "deputy.yaml" {
			path = file
		}
		if err = cmp.Or(err, all.ExecuteTemplate(&text, name+".tmpl", p)); err == nil {
			err = create(path, text.String())
		}
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(p.Folder))
	}
	return all.ExecuteTemplate(out, "next.tmpl", p)
}

func create(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
