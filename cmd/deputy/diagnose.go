package main

import (
	"context"
	"fmt"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/terminal"
	"deputy/cmd/deputy/config"
	"deputy/tools/kubernetes"
	"deputy/tools/recording"
)

type diagnoseCmd struct {
	Dir  string `arg:"" help:"A recording's folder."`
	JSON bool   `help:"Print JSON: the diagnosis, its suspects (best first) and the evidence."`
}

func (diagnoseCmd) Help() string {
	return "Uses the configured model, if there is one.\n\nExample:\n\n\tdeputy export INC-42 inc-42 && deputy diagnose inc-42"
}

func (c diagnoseCmd) Run(ctx context.Context, g *globals) error {
	conf, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	var offline agent.Offline
	if offline.Model, offline.Budget, err = wireModel(conf); err != nil {
		return err
	}
	recorded, err := openRecording(c.Dir)
	if err != nil {
		return err
	}
	found, err := offline.Diagnose(ctx, recorded)
	if err != nil {
		return err
	} else if c.JSON {
		return printJSON(found)
	}
	fmt.Print(terminal.Render(bot.FindingsCard(found)))
	return nil
}

func openRecording(dir string) (*recording.Recording, error) {
	recorded, err := recording.Open(dir)
	if err != nil {
		return nil, err
	}
	return recorded, kubernetes.AddRecorded(recorded, dir)
}
