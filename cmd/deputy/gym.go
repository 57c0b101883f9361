package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"deputy/bot/web"
	"deputy/fixtures/gym"
)

type gymCmd struct {
	Listen      string `default:"127.0.0.1:7860" placeholder:"ADDR" help:"Where to serve. Default: ${default}. The gym has no sign-in."`
	MaxSessions uint16 `default:"256" placeholder:"N" help:"How many WebSockets may be open at once. Default: ${default}."`
}

func (gymCmd) Help() string {
	return `Speaks OpenEnv (a WebSocket at /ws, and HTTP) and OpenOps's flat REST form. Needs no configuration or database.

Examples:

	deputy gym
	curl -X POST '127.0.0.1:7860/reset?task_id=2'
	curl 127.0.0.1:7860/step -d '{"action_id": 0}'
	curl 127.0.0.1:7860/state`
}

func (c gymCmd) Run(ctx context.Context) error {
	if c.MaxSessions == 0 {
		return errors.New("--max-sessions must be at least 1")
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w; give --listen a free address like 127.0.0.1:7861", err)
	}
	fmt.Printf("The gym is at http://%[1]s and ws://%[1]s/ws\n", listener.Addr())
	return web.Serve(ctx, listener, gym.NewServer(int(c.MaxSessions)), newLog(slog.LevelWarn))
}
