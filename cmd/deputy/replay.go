package main

import (
	"context"
	"fmt"
	"time"

	"deputy/agent"
	"deputy/cmd/deputy/config"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
	"deputy/tools/recording"
)

// withHistory runs a command on an agent that has the database and nothing else: no source, model or chat.
func (g *globals) withHistory(ctx context.Context, run func(*config.Config, *agent.Agent) error) error {
	return g.withStore(ctx, func(c *config.Config, db *store.Store) error {
		a, err := agent.New(agent.Parts{Config: c.Agent, DB: db, Policy: new(policy.Policy)})
		if err != nil {
			return err
		}
		return run(c, a)
	})
}

type replayCmd struct {
	Incident string `arg:"" help:"Such as INC-42."`
	Rerun    bool   `help:"Diagnose the stored data again, with the configured model if there is one, and show what differs."`
	Look     int    `help:"Which diagnosis to rerun, from 1. Default: the latest."`
	JSON     bool   `help:"Print JSON."`
}

func (replayCmd) Help() string { return "Example:\n\n\tdeputy replay INC-42 --rerun" }

func (c replayCmd) Run(ctx context.Context, g *globals) error {
	id, err := incident.ParseID(c.Incident)
	if err != nil {
		return err
	}
	return g.withHistory(ctx, func(conf *config.Config, a *agent.Agent) error {
		if c.Rerun {
			return c.rerun(ctx, conf, a, id)
		}
		r, err := a.Replay(ctx, policy.Operator, id)
		if err != nil {
			return err
		} else if c.JSON {
			return printJSON(r)
		}
		inc := r.Incident
		fmt.Printf("%s: %s\n%s, %s, %s. Times are in %s.\n\n", inc.ID, plain(inc.Title), plain(inc.Env), inc.Severity, inc.State, a.Zone)
		for _, e := range r.Events {
			fmt.Printf("%s  %-10s  %s\n", e.At.In(a.Zone).Format(time.DateTime), e.Kind, plain(e.Sentence()))
		}
		return nil
	})
}

func (c replayCmd) rerun(ctx context.Context, conf *config.Config, a *agent.Agent, id incident.ID) (err error) {
	var offline agent.Offline
	if offline.Model, offline.Budget, err = wireModel(conf); err != nil {
		return err
	}
	r, err := a.Rerun(ctx, policy.Operator, id, c.Look, offline)
	if err != nil {
		return err
	} else if c.JSON {
		return printJSON(r)
	}
	fmt.Printf("%s, diagnosis %d, from the stored data: %s\n", id, r.Look, plain(r.Now.Cause+" "+r.Now.Remark))
	if len(r.Differences) == 0 {
		fmt.Println("Nothing differs: the service, confidence, cause, action, suspects and claims are the same.")
	}
	for _, d := range r.Differences {
		fmt.Printf("\n%s\n  then: %s\n  now:  %s\n", d.What, plain(d.Then), plain(d.Now))
	}
	return nil
}

type exportCmd struct {
	Incident string `arg:"" help:"Such as INC-42."`
	Dir      string `arg:"" help:"A folder that holds no recording yet."`
	Look     int    `help:"Which diagnosis's data, from 1. Default: the latest."`
}

func (exportCmd) Help() string {
	return "Example:\n\n\tdeputy export INC-42 inc-42 && deputy diagnose inc-42"
}

func (c exportCmd) Run(ctx context.Context, g *globals) error {
	id, err := incident.ParseID(c.Incident)
	if err != nil {
		return err
	}
	return g.withHistory(ctx, func(_ *config.Config, a *agent.Agent) error {
		r, err := a.Export(ctx, policy.Operator, id, c.Look)
		if err != nil {
			return err
		}
		seen := r.Observation
		if err := recording.Write(c.Dir, seen, r.AlertAt, r.Alerted); err != nil {
			return err
		}
		fmt.Printf("Wrote %s to %s. Series: %d, log lines: %d, changes: %d.\n", id, c.Dir, len(seen.Series), len(seen.Logs), len(seen.Changes))
		return nil
	})
}
