package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"deputy/bot"
	"deputy/bot/server"
	"deputy/cmd/deputy/config"
	"deputy/cmd/deputy/doctor"
)

type doctorCmd struct {
	JSON bool `help:"Print JSON: findings, each with level, subject and detail."`
}

func (doctorCmd) Help() string {
	return "Makes one call to the model. Posts nothing, pages nobody and runs no action. Exits with 1 if it finds a fault.\n\nExample:\n\n\tdeputy doctor --config deputy.yaml"
}

func (c doctorCmd) Run(ctx context.Context, g *globals) error {
	conf, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	log := newLog(slog.LevelError)
	var site doctor.Site
	if site.Parts, err = wire(conf, log); err != nil {
		return err
	}
	defer attach(ctx, site.Parts, log)()
	var all []doctor.Finding
	report := func(found ...doctor.Finding) {
		for _, f := range found {
			if all = append(all, f); !c.JSON {
				fmt.Printf("%-7s  %-11s  %s\n", f.Level, plain(f.Subject), plain(f.Detail))
			}
		}
	}
	if _, err := os.Stat("deputy.yaml"); g.Config == "" && err != nil {
		report(doctor.Found(doctor.Warning, "config", "there is no deputy.yaml here, so these are the defaults; name a file with --config, or write one with `deputy init`")...)
	}
	if db, err := openDatabase(ctx, conf, log); err != nil {
		report(doctor.Found(doctor.Fault, "database", "%v. People and actions were not checked", err)...)
	} else {
		defer db.close()
		site.Agent.DB = db.Store
		// These refuse what serve would refuse.
		b, err := bot.New(site.Parts)
		if err != nil {
			return err
		} else if _, err := server.New(ctx, b, server.Options{Config: conf.Server}); err != nil {
			return err
		}
		if site.Live = b.Agent; db.local != nil {
			report(doctor.Found(doctor.OK, "database", "the built-in Postgres, in %s", conf.DataDir)...)
		} else {
			report(doctor.Found(doctor.OK, "database", "Postgres answers, and its schema is current")...)
		}
	}
	for f := range doctor.Examine(ctx, site) {
		report(f)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.conclude(all)
}

func (c doctorCmd) conclude(all []doctor.Finding) (err error) {
	counts := map[doctor.Level]int{}
	for _, f := range all {
		counts[f.Level]++
	}
	if c.JSON {
		err = printJSON(map[string][]doctor.Finding{"findings": all})
	} else if counts[doctor.Fault] == 0 {
		fmt.Printf("\nNo faults. Warnings: %d.\n", counts[doctor.Warning])
	}
	if counts[doctor.Fault] > 0 {
		return fmt.Errorf("faults to mend: %d", counts[doctor.Fault])
	}
	return err
}
