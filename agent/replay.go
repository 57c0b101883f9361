package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"deputy/agent/diagnose"
	"deputy/agent/rank"
	"deputy/agent/review"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
	"deputy/tools"
	"deputy/tools/recording"
)

// A Replay is an incident's whole story, with the routine events that a View leaves out.
type Replay struct {
	Incident incident.Incident `json:"incident"`
	Events   []incident.Event  `json:"events"`
}

// Replay retells an incident from the log, with no model and no source, for anyone who has a role.
func (a *Agent) Replay(ctx context.Context, actor policy.Actor, id incident.ID) (r Replay, err error) {
	err = a.DB.Read(ctx, func(tx *store.Tx) error {
		if _, err := policy.Member(ctx, tx, actor); err != nil {
			return err
		}
		if r.Incident, err = readIncident(ctx, tx, id, ""); err != nil {
			return err
		}
		return tx.SelectContext(ctx, &r.Events, `SELECT * FROM events WHERE incident_id = $1 ORDER BY id`, id)
	})
	return r, err
}

// recorded returns a look, the latest if number is 0, and what the sources said at it.
func (a *Agent) recorded(ctx context.Context, actor policy.Actor, id incident.ID, number int) (*fullLook, *recording.Recording, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, nil, err
	}
	if _, err := readIncident(ctx, a.DB.DB, id, ""); err != nil {
		return nil, nil, err
	}
	type keptLook struct {
		fullLook
		Kept bool `json:"kept"`
	}
	found, err := store.SelectJSON[keptLook](ctx, a.DB.DB, `
		SELECT to_json(l) FROM (SELECT number, at, diagnosis, facts, observation IS NOT NULL AS kept FROM looks
			WHERE incident_id = $1 AND $2::bigint IN (0, number) ORDER BY number DESC LIMIT 1) l`, id, number)
	switch {
	case err != nil:
		return nil, nil, err
	case len(found) == 0 && number == 0:
		return nil, nil, incident.NotFound("%s has no diagnosis yet.", id)
	case len(found) == 0:
		return nil, nil, incident.NotFound("%s has no diagnosis number %d.", id, number)
	case !found[0].Kept:
		return nil, nil, incident.NotFound("What the sources said about %s is no longer kept.", id)
	}
	look := &found[0].fullLook
	r := &recording.Recording{AlertAt: look.Facts.Case.Scope.AlertAt, Alerted: look.Facts.Case.Incident.Services}
	r.Observation, err = a.observation(ctx, id, look.Number)
	return look, r, err
}

// Export returns what the sources said at a look, or at the latest if look is 0, masked.
func (a *Agent) Export(ctx context.Context, actor policy.Actor, id incident.ID, look int) (*recording.Recording, error) {
	_, r, err := a.recorded(ctx, actor, id, look)
	return r, err
}

// A Rerun sets a stored diagnosis beside the one that today's Deputy draws from the same data.
type Rerun struct {
	Look        int                `json:"look"`
	Then        incident.Diagnosis `json:"then"`
	Now         Findings           `json:"now"`
	Differences []Difference       `json:"differences"`
}

// A Difference is one part of a diagnosis that came out otherwise.
type Difference struct {
	What string `json:"what"`
	Then string `json:"then"`
	Now  string `json:"now"`
}

// Rerun diagnoses a look's stored data again, with o's model if it has one. It reads no source and stores nothing.
func (a *Agent) Rerun(ctx context.Context, actor policy.Actor, id incident.ID, number int, o Offline) (r Rerun, err error) {
	look, data, err := a.recorded(ctx, actor, id, number)
	if err != nil {
		return r, err
	}
	c := look.Facts.Case
	c.Ranking = rank.Rank(rank.Input{Observation: data.Observation, AlertAt: data.AlertAt, Alerted: data.Alerted})
	c.Ranking.Suspects = c.Ranking.Suspects[:min(len(c.Ranking.Suspects), 10)]
	again, err := a.ledgerAt(ctx, c)
	if err != nil {
		return r, err
	}
	r.Look, r.Then = look.Number, look.Diagnosis
	if r.Now.Diagnosis, err = diagnose.Rules(ctx, c, again); err != nil {
		return r, err
	}
	if o.Model != nil {
		if err := o.revise(ctx, &Environment{Name: c.Incident.Env, Sources: []tools.Source{data}}, c, again, &r.Now); err != nil {
			return r, err
		}
	}
	r.Now.Evidence, err = again.Evidence(ctx)
	r.Now.Diagnosis = review.Review(review.Input{Incident: c.Incident, Alerts: c.Alerts, Diagnosis: r.Now.Diagnosis,
		Ranking: c.Ranking, Edges: c.Edges, Evidence: r.Now.Evidence, Option: optionOf(c, r.Now.Diagnosis)})
	r.Differences = differences(c, r.Then, r.Now.Diagnosis)
	return r, err
}

// ledgerAt copies the stored evidence that a case already cites, under the same numbers.
func (a *Agent) ledgerAt(ctx context.Context, c diagnose.Case) (diagnose.Ledger, error) {
	stored, err := ledger{a, c.Incident.ID}.Evidence(ctx)
	if err != nil {
		return nil, err
	}
	cited := []incident.EvidenceID{0}
	for _, e := range c.Context {
		cited = append(cited, e.ID)
	}
	for _, v := range c.Verdicts {
		cited = append(cited, v.Evidence...)
	}
	copied := new(diagnose.MemoryLedger)
	_, err = copied.Record(ctx, stored[:min(len(stored), int(slices.Max(cited)))]...)
	return copied, err
}

func optionOf(c diagnose.Case, d incident.Diagnosis) *incident.Option {
	if i := slices.IndexFunc(c.Options, func(o incident.Option) bool { return o.ID == d.Option }); i >= 0 {
		return &c.Options[i]
	}
	return nil
}

func differences(c diagnose.Case, then, now incident.Diagnosis) []Difference {
	parts := func(d incident.Diagnosis) [][2]string {
		var suspects, claims []string
		for _, s := range d.Suspects[:min(len(d.Suspects), 5)] {
			suspects = append(suspects, fmt.Sprintf("%s %.2f", s.Service, s.Score))
		}
		for _, claim := range d.Claims {
			claims = append(claims, claim.Text)
		}
		fix := "none"
		if option := optionOf(c, d); option != nil {
			fix = option.Plan.String()
		}
		return [][2]string{{"author", cmp.Or(d.Model, "the rules")}, {"service", cmp.Or(d.Service, "unknown")}, {"confidence", string(d.Confidence)},
			{"cause", d.Cause}, {"action", fix}, {"suspects", strings.Join(suspects, ", ")}, {"claims", strings.Join(claims, " ")}}
	}
	found, after := []Difference{}, parts(now)
	for i, before := range parts(then) {
		if before != after[i] {
			found = append(found, Difference{before[0], before[1], after[i][1]})
		}
	}
	return found
}
