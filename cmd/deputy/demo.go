package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"

	"deputy/bot"
	"deputy/bot/server"
	"deputy/bot/web"
	"deputy/cmd/deputy/config"
	"deputy/fixtures/demo"
	"deputy/fixtures/desk"
)

type demoCmd struct {
	Ticket  bool   `xor:"story" help:"Play a customer's ticket instead of an outage."`
	Approve bool   `xor:"decision" help:"Approve without asking."`
	Reject  bool   `xor:"decision" help:"Reject without asking."`
	Web     bool   `xor:"decision,story" help:"Decide in the browser: serve the console, and print a link that signs you in."`
	Listen  string `default:"127.0.0.1:0" placeholder:"HOST:PORT" help:"Where --web listens. Default: a free port on this machine."`
}

func (demoCmd) Help() string {
	return "With DASHSCOPE_API_KEY or QWEN_API_KEY set, or a model in the file that --config names, it uses Qwen.\n\nExample:\n\n\tdeputy demo --approve\n\tdeputy demo --web"
}

func (c demoCmd) Run(ctx context.Context, g *globals) (err error) {
	o := demo.Options{Out: os.Stdout, Log: newLog(slog.LevelError), Approve: c.approve}
	// A deputy.yaml that happens to be here is for the real bot, and may want secrets that are not set.
	conf := new(config.Config)
	if g.Config != "" {
		if conf, err = config.Load(g.Config); err != nil {
			return err
		}
	}
	if o.Parts.Agent.Model, o.Parts.Agent.Budget, err = wireModel(conf); err != nil {
		return err
	}
	if c.Web {
		return c.browse(ctx, o, conf)
	} else if !c.Ticket {
		return demo.Play(ctx, o)
	}
	scratch, stop, err := demo.Scratch(ctx)
	if err != nil {
		return err
	}
	defer stop()
	return desk.Demo(ctx, scratch.URL("postgres"), o.Parts, o.Out, o.Log, o.Approve)
}

func (c demoCmd) browse(ctx context.Context, o demo.Options, conf *config.Config) error {
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w; give --listen another HOST:PORT", c.Listen, errors.Unwrap(err))
	}
	defer listener.Close()
	o.Parts.Listen = listener.Addr().String()
	return demo.Browse(ctx, o, func(ctx context.Context, b *bot.Bot) error {
		routes, err := server.New(ctx, b, server.Options{Version: versionText(), DataDir: conf.DataDir})
		if err != nil {
			return err
		}
		return web.Serve(ctx, listener, routes, o.Log)
	})
}

func (c demoCmd) approve(ctx context.Context, question string) bool {
	if c.Approve || c.Reject || !interactive() {
		return c.Approve
	}
	for {
		switch answer, ok := ask(ctx, question+" [a]pprove or [r]eject: "); strings.ToLower(answer) {
		case "a", "approve", "y", "yes":
			return true
		case "r", "reject", "n", "no":
			return false
		default:
			if !ok {
				return false
			}
		}
	}
}
