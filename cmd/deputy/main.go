// Deputy is an incident bot for Slack and Discord. This package reads the
// configuration and wires the parts together, with a file for each command.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	_ "time/tzdata" // the image has no zone files

	"github.com/alecthomas/kong"

	"deputy/internal/redact"
)

// version is set by the release build.
var version = ""

type cli struct {
	globals
	Version kong.VersionFlag `help:"Print the version."`

	Demo     demoCmd     `cmd:"" help:"Play a whole incident on a simulated shop. Needs no account, key or database."`
	Init     initCmd     `cmd:"" help:"Write a first configuration, and what the chat and your monitoring need."`
	Doctor   doctorCmd   `cmd:"" help:"Try every connection, action and approval, and name the mend for each fault."`
	Serve    serveCmd    `cmd:"" help:"Run the bot."`
	People   peopleCmd   `cmd:"" help:"Register people and their chat accounts."`
	Roles    rolesCmd    `cmd:"" help:"Grant, revoke and list roles."`
	Runbooks runbooksCmd `cmd:"" help:"Add, search, list and remove runbooks."`
	Lessons  lessonsCmd  `cmd:"" help:"List, add and retract lessons."`
	Tokens   tokensCmd   `cmd:"" help:"Create, list and revoke API tokens."`
	Login    loginCmd    `cmd:"" help:"Print a link that signs a person in to the console."`
	Replay   replayCmd   `cmd:"" help:"Retell an incident from its events, with no model and no source."`
	Export   exportCmd   `cmd:"" help:"Save what the sources said about an incident as a recording."`
	Audit    auditCmd    `cmd:"" help:"Check that the event log was not altered."`
	Backup   backupCmd   `cmd:"" help:"Save the whole database to a file, while Deputy runs or not."`
	Restore  restoreCmd  `cmd:"" help:"Load a backup into an empty database."`
	MCP      mcpCmd      `cmd:"" name:"mcp" help:"Serve the read tools and incidents to an MCP client, on standard input and output."`
	Diagnose diagnoseCmd `cmd:"" help:"Diagnose a recording, with no database."`
	Logs     logsCmd     `cmd:"" help:"Group a log file's lines into patterns."`
	Eval     evalCmd     `cmd:"" help:"Score Deputy, with the rules or your model, on simulated or recorded incidents."`
	Gym      gymCmd      `cmd:"" help:"Serve an incident environment in which any agent can practise."`
}

func main() {
	var c cli
	parser := kong.Must(&c, kong.Name("deputy"), kong.Vars{"version": "deputy " + versionText()},
		kong.Description("An incident bot for Slack and Discord. It diagnoses, asks for approval, acts once and verifies."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
	args := os.Args[1:]
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(len(args), 1):], "--help")
	}
	command, err := parser.Parse(args)
	if err != nil {
		fail(2, fmt.Errorf("%w; see `deputy --help`", err))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(&c.globals); err != nil {
		fail(1, err)
	}
}

func fail(code int, err error) {
	fmt.Fprintln(os.Stderr, "deputy:", redact.Text(strings.ReplaceAll(err.Error(), "\n", "; ")))
	os.Exit(code)
}

func versionText() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return strings.Replace(info.Main.Version, "(devel)", "development build", 1)
	}
	return version
}

func newLog(level slog.Level) *slog.Logger {
	return slog.New(redact.Handler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})))
}
