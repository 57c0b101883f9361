// Package doctor tries an installation as an incident would, and names the mend
// for each fault. It posts nothing, pages nobody and runs no action.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"deputy/agent"
	"deputy/bot"
	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
	"deputy/tools"
)

// A Level says how much a finding matters.
type Level string

const (
	OK      Level = "ok"
	Note    Level = "note"    // a choice, and what follows from it
	Warning Level = "warning" // some incidents will go worse
	Fault   Level = "fault"   // something that is configured cannot work
)

// A Finding is one line of the report. It holds no secret.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
}

// A Site is the installation to examine.
type Site struct {
	bot.Parts
	// Live is nil if the database is out of reach, which leaves people and actions untried.
	Live *agent.Agent
}

// A check makes findings that depend on no other check's.
type check func(context.Context) []Finding

// Examine runs the checks at once and yields their findings in a fixed order, the slow model's last.
func Examine(ctx context.Context, s Site) iter.Seq[Finding] {
	checks := append(s.chats(), s.webhooks, s.pager)
	for _, env := range s.Agent.Environments {
		checks = append(checks, sources(env)...)
	}
	if s.Live != nil {
		checks = append(checks, s.approvals)
	}
	checks = append(checks, s.model)
	return func(yield func(Finding) bool) {
		results := make([]chan []Finding, len(checks))
		for i, run := range checks {
			results[i] = make(chan []Finding, 1)
			go func() { results[i] <- run(ctx) }()
		}
		for _, result := range results {
			for _, f := range <-result {
				if ctx.Err() != nil || !yield(f) {
					return
				}
			}
		}
	}
}

// Found makes one finding, masked and on one line.
func Found(level Level, subject, format string, a ...any) []Finding {
	return []Finding{{level, subject, phrase.OneLine(redact.Text(fmt.Sprintf(format, a...)))}}
}

// failed makes a finding of each error that err joins.
func failed(level Level, subject string, err error) (all []Finding) {
	for line := range strings.Lines(err.Error()) {
		all = append(all, Found(level, subject, "%s", line)...)
	}
	return all
}

// patiently gives a call as long as an incident would.
func patiently(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, tools.Timeout)
	defer cancel()
	err := call(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s; check its address, and that this machine can reach it", incident.Span(tools.Timeout))
	}
	return err
}

// try reports a call's faults, or else what its success shows.
func try(ctx context.Context, subject, shows string, call func(context.Context) error) []Finding {
	if err := patiently(ctx, call); err != nil {
		return failed(Fault, subject, err)
	}
	return Found(OK, subject, "%s", shows)
}

// within names something of an environment.
func within(env *agent.Environment, name string) string {
	if env.Name == incident.Production {
		return name
	}
	return name + " in " + env.Name
}
