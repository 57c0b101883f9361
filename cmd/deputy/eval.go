package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"deputy/agent/model/qwen"
	"deputy/cmd/deputy/config"
	"deputy/fixtures/eval"
	"deputy/internal/scorecard"
)

type evalCmd struct {
	Dir    string   `arg:"" optional:"" help:"A folder of labelled recordings, for the recordings suite."`
	Suite  []string `placeholder:"NAME" help:"incidents, tickets, boundary, gym or recordings. Default: the first four, or recordings if there is a folder."`
	Ablate bool     `help:"Also play the incidents without each part in turn."`
	Rules  bool     `help:"Leave the configured model out."`
	Seed   uint32   `default:"1" placeholder:"N" help:"The first seed. Default: ${default}."`
	Seeds  *uint8   `placeholder:"N" help:"How many seeds to play each incident with. Default: 3, or 1 with a model or --ablate."`
	Floor  float64  `default:"0.7" placeholder:"SHARE" help:"The share of recordings that must be right. Default: ${default}."`
	JSON   bool     `help:"Print JSON: suites, each with its scores and misses."`
}

func (evalCmd) Help() string {
	return `Plays the real workflow on a Postgres of its own, and fails if a score is under its floor. Of the configuration it uses only the model, and data_dir, where it leaves the report for the console.

Examples:

	deputy eval
	deputy eval --suite incidents --seed 500 --seeds 10 --json
	deputy eval --suite incidents --ablate
	deputy eval --suite recordings ./past-incidents`
}

func (c evalCmd) suites() (chosen []eval.Suite, err error) {
	known := []eval.Suite{eval.Incidents, eval.Tickets, eval.Boundary, eval.Gym, eval.Recordings(c.Dir, c.Floor, openRecording)}
	names := c.Suite
	if len(names) == 0 && c.Dir == "" {
		chosen = slices.Clone(known[:4])
	} else if len(names) == 0 {
		names = []string{"recordings"}
	}
	recordings := false
	for _, name := range names {
		i := slices.IndexFunc(known, func(s eval.Suite) bool { return strings.EqualFold(s.Name, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("there is no suite %q; choose incidents, tickets, boundary, gym or recordings", name)
		}
		chosen, recordings = append(chosen, known[i]), recordings || known[i].Name == "recordings"
	}
	switch {
	case recordings != (c.Dir != ""):
		return nil, errors.New("the recordings suite and a folder go together: deputy eval --suite recordings DIR")
	case c.Seeds != nil && *c.Seeds == 0:
		return nil, errors.New("--seeds must be at least 1")
	case !(c.Floor >= 0 && c.Floor <= 1):
		return nil, errors.New("--floor is a share from 0 to 1")
	case c.Ablate:
		chosen = append(chosen, eval.Ablation)
	}
	return chosen, nil
}

func (c evalCmd) Run(ctx context.Context, g *globals) error {
	suites, err := c.suites()
	if err != nil {
		return err
	}
	conf, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	var scratch eval.Scratch
	defer scratch.Close()
	o := eval.Options{Database: scratch.Database, Progress: showProgress(), Log: newLog(slog.LevelError)}
	if !c.Rules {
		if o.Model, o.Budget, err = wireModel(conf); err != nil {
			return err
		}
	}
	seeds := uint8(3)
	if o.Model != nil || c.Ablate {
		seeds = 1
	}
	for i := range *cmp.Or(c.Seeds, &seeds) {
		o.Seeds = append(o.Seeds, uint64(c.Seed)+uint64(i))
	}
	if client, ok := o.Model.(*qwen.Client); ok {
		// A model that answers badly is scored. One that does not answer would only waste an hour.
		if call, err := client.Check(ctx); err != nil && call.Error != "" {
			return fmt.Errorf("%w; or pass --rules", err)
		}
	}
	report, err := eval.Run(ctx, o, suites...)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if c.JSON {
		err = printJSON(report)
	} else {
		fmt.Print(eval.Table(report))
	}
	if failed := scorecard.Save(conf.DataDir, report); failed != nil {
		fmt.Fprintf(os.Stderr, "deputy: the console will not show this run: %v\n", failed)
	}
	if err == nil && !report.Passed() {
		err = errors.New("a score is under its floor")
	}
	return err
}

// showProgress writes a line when a suite begins, and then at most one a second.
func showProgress() func(string, int, int) {
	var last time.Time
	return func(suite string, done, of int) {
		if done == 0 || done == of || time.Since(last) > time.Second {
			last = time.Now()
			fmt.Fprintf(os.Stderr, "%s: %d of %d\n", suite, done, of)
		}
	}
}
