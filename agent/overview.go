package agent

import (
	"context"
	"slices"
	"time"

	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// An Approval is a proposal as it is put to one person.
type Approval struct {
	*Proposal
	Title   string   `json:"title" doc:"The incident's"`
	Spelled Spelled  `json:"spelled" doc:"The plan in full, as the card in chat shows it"`
	Lacking []string `json:"lacking" doc:"The approvals still wanted"`
	Awaited []string `json:"awaited" doc:"Who can give them"`
	// These are hints for what to show. The gate judges each decision afresh.
	MayApprove bool `json:"may_approve"`
	MayReject  bool `json:"may_reject"`
	// Of has at least the incident and the people.
	Of *View `json:"-"`
}

// Approval says how one of a view's proposals stands for a person.
func (a *Agent) Approval(v *View, p *Proposal, reader policy.Person) Approval {
	shown := Approval{Proposal: p, Of: v, Title: v.Title, Spelled: Spell(p.Plan), Lacking: []string{}, Awaited: []string{}}
	if p.State != Pending {
		return shown
	}
	people, lacking := a.Awaited(v, p)
	for _, person := range people {
		shown.Awaited, shown.MayApprove = append(shown.Awaited, person.Name), shown.MayApprove || person.ID == reader.ID
	}
	gate, _ := a.Policy.Regate(a.gate(p), a.DB.Now())
	shown.Lacking, shown.MayReject = append(shown.Lacking, lacking...), gate.Decides(reader)
	return shown
}

// Approvals lists the proposals that wait for a decision, oldest first, for anyone who has a role.
// After is the id of the last proposal of the previous page.
func (a *Agent) Approvals(ctx context.Context, actor policy.Actor, after string, limit int) ([]Approval, error) {
	return a.approvals(ctx, actor, `id IN (
		SELECT id FROM proposals WHERE state = 'pending' AND serial > coalesce((SELECT serial FROM proposals WHERE id = $1), 0)
		ORDER BY serial LIMIT $2)`, clean(after, 100), PageSize(limit))
}

// Proposal returns one proposal, in any state, for anyone who has a role.
func (a *Agent) Proposal(ctx context.Context, actor policy.Actor, id string) (Approval, error) {
	found, err := a.approvals(ctx, actor, `id = $1`, clean(id, 100))
	if err != nil {
		return Approval{}, err
	} else if len(found) == 0 {
		return Approval{}, incident.NotFound("There is no such proposal.")
	}
	return found[0], nil
}

func (a *Agent) approvals(ctx context.Context, actor policy.Actor, where string, args ...any) ([]Approval, error) {
	shown := []Approval{}
	err := a.DB.Read(ctx, func(tx *store.Tx) error {
		reader, err := policy.Member(ctx, tx, actor)
		if err != nil {
			return err
		}
		proposals, err := readProposals(ctx, tx, where, args...)
		if err != nil || len(proposals) == 0 {
			return err
		}
		incidents, err := store.SelectJSON[incident.Incident](ctx, tx, selectIncidents+`WHERE id IN (SELECT incident_id FROM proposals WHERE `+where+`)`, args...)
		if err != nil {
			return err
		}
		people, err := policy.Everyone(ctx, tx)
		for _, p := range proposals {
			i := slices.IndexFunc(incidents, func(inc incident.Incident) bool { return inc.ID == p.Incident })
			shown = append(shown, a.Approval(&View{Incident: incidents[i], People: people}, p, reader))
		}
		return err
	})
	return shown, err
}

// Edges returns who calls whom around an incident, as its latest look saw it.
func (a *Agent) Edges(ctx context.Context, actor policy.Actor, id incident.ID) ([]incident.Edge, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, err
	}
	look, err := lastLook(ctx, a.DB.DB, id)
	if err != nil || look == nil {
		return nil, err
	}
	return newGraph(look.Facts.Case.Edges).edges, nil
}

// statsSample bounds the work of Stats, however long the history.
const statsSample = 1000

// Stats say how Deputy is doing. Drills are left out, and merged incidents are left out of the times and the marks.
type Stats struct {
	Open    int `json:"open" doc:"Incidents that are open now"`
	Pending int `json:"pending" doc:"Proposals that wait for a decision now"`

	Since     time.Time `json:"since" doc:"The other figures cover incidents opened since then: the days asked for, or the latest 1,000 incidents if that is less"`
	Incidents int       `json:"incidents"`
	Diagnosed int       `json:"diagnosed" doc:"Incidents in which a service was named"`
	Recovered int       `json:"recovered" doc:"Incidents that an action mended, as verified"`
	Resolved  int       `json:"resolved"`
	// The medians count from when the first alert began.
	ToDiagnose float64 `json:"median_seconds_to_diagnose"`
	ToRecover  float64 `json:"median_seconds_to_recover"`
	ToResolve  float64 `json:"median_seconds_to_resolve"`
	Right      int     `json:"marked_right"`
	Wrong      int     `json:"marked_wrong"`
	ModelCalls int     `json:"model_calls"`
	Tokens     int64   `json:"tokens"`
	Cost       float64 `json:"cost"`
}

// Stats covers the last days, for anyone who has a role.
func (a *Agent) Stats(ctx context.Context, actor policy.Actor, days int) (s Stats, err error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return s, err
	}
	err = a.DB.DB.GetContext(ctx, &store.JSON[*Stats]{V: &s}, `
		WITH recent AS (
			SELECT * FROM (SELECT id, outcome, opened_at, started_at, resolved_at FROM incidents WHERE NOT drill ORDER BY id DESC LIMIT $2) i WHERE opened_at >= $1),
		counted AS (
			SELECT outcome, extract(epoch FROM resolved_at - started_at)::float8 AS lasted, l.*
			FROM recent, LATERAL (
				SELECT extract(epoch FROM min(at) FILTER (WHERE at >= started_at AND names_service) - started_at)::float8 AS named,
					count(*) FILTER (WHERE feedback = 'right') AS rights, count(*) FILTER (WHERE feedback = 'wrong') AS wrongs
				FROM looks WHERE incident_id = recent.id) l
			WHERE outcome <> 'merged')
		SELECT to_json(s) FROM (SELECT * FROM
			(SELECT count(*) AS open FROM incidents WHERE state <> 'resolved' AND NOT drill) o,
			(SELECT count(*) AS pending FROM proposals WHERE state = 'pending' AND `+notDrill+`) p,
			(SELECT CASE WHEN count(*) = $2 THEN min(opened_at) ELSE $1 END AS since FROM recent) r,
			(SELECT count(*) AS incidents, count(named) AS diagnosed, count(lasted) AS resolved, count(*) FILTER (WHERE outcome = 'recovered') AS recovered,
				percentile_cont(0.5) WITHIN GROUP (ORDER BY named) AS median_seconds_to_diagnose,
				percentile_cont(0.5) WITHIN GROUP (ORDER BY lasted) FILTER (WHERE outcome = 'recovered') AS median_seconds_to_recover,
				percentile_cont(0.5) WITHIN GROUP (ORDER BY lasted) AS median_seconds_to_resolve,
				sum(rights) AS marked_right, sum(wrongs) AS marked_wrong FROM counted) c,
			(SELECT count(*) AS model_calls, sum(input_tokens + output_tokens) AS tokens, sum(cost) AS cost
				FROM model_calls WHERE incident_id = ANY(ARRAY(SELECT id FROM recent))) m) s`,
		a.DB.Now().AddDate(0, 0, -days), statsSample)
	return s, err
}
