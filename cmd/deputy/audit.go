package main

import (
	"context"
	"errors"
	"fmt"

	"deputy/agent"
	"deputy/cmd/deputy/config"
	"deputy/internal/audit"
	"deputy/policy"
)

type auditCmd struct {
	Verify auditVerifyCmd `cmd:"" help:"Check the event log against its hash chain. Exits with 1 if anything was changed."`
	Head   auditHeadCmd   `cmd:"" help:"Print the chain's head, to keep somewhere else."`
}

type auditVerifyCmd struct {
	Head []string `help:"A head that you kept, from the log, chat or 'audit head'. It shows a rewritten chain too."`
	JSON bool     `help:"Print JSON."`
}

func (auditVerifyCmd) Help() string {
	return "Example:\n\n\tdeputy audit verify --head 1207-9f2c41d07be35a68c1d2e3f405162738"
}

func (c auditVerifyCmd) Run(ctx context.Context, g *globals) error {
	return g.withHistory(ctx, func(_ *config.Config, a *agent.Agent) error {
		r, err := a.VerifyAudit(ctx, policy.Operator, c.Head...)
		switch {
		case err != nil:
			return err
		case c.JSON:
			err = printJSON(r)
		case r.Intact && r.Head == "":
			fmt.Printf("The log is intact: %d events, none sealed yet.\n", r.Unsealed)
		case r.Intact:
			fmt.Printf("The log is intact: %d events sealed, %d waiting. The head is %s\n", r.Sealed, r.Unsealed, r.Head)
		default:
			for _, fault := range r.Faults {
				fmt.Println(fault)
			}
		}
		if !r.Intact {
			return errors.Join(err, fmt.Errorf("the log was altered; faults found: %d", len(r.Faults)+r.Unlisted))
		}
		return err
	})
}

type auditHeadCmd struct{}

func (auditHeadCmd) Help() string { return "Example:\n\n\tdeputy audit head >> heads.txt" }

func (auditHeadCmd) Run(ctx context.Context, g *globals) error {
	return g.withHistory(ctx, func(_ *config.Config, a *agent.Agent) error {
		head, err := audit.Seal(ctx, a.DB)
		if err != nil {
			return err
		} else if head.Position == 0 {
			return errors.New("the log is empty, so its chain has no head yet")
		}
		fmt.Println(head)
		return nil
	})
}
