package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// A View is an incident with everything that people are shown of it, from one snapshot.
type View struct {
	incident.Incident
	// Alerts are a sample. AlertCount and Firing count them all.
	Alerts     []incident.Alert    `json:"alerts"`
	AlertCount int                 `json:"alert_count"`
	Firing     int                 `json:"firing"`
	Looks      []Look              `json:"looks"`
	Evidence   []incident.Evidence `json:"evidence"`
	Proposals  []*Proposal         `json:"proposals"`
	// Events leave out the routine: evidence, model calls, refusals, and all but the first few about alerts.
	Events []incident.Event `json:"events"`
	// People are those who own one of the services, or may decide a pending proposal.
	People []policy.Person `json:"-"`
}

// Incident returns the view of an incident, for anyone who has a role.
func (a *Agent) Incident(ctx context.Context, actor policy.Actor, id incident.ID) (*View, error) {
	v := new(View)
	return v, a.DB.Read(ctx, func(tx *store.Tx) (err error) {
		if _, err := policy.Member(ctx, tx, actor); err != nil {
			return err
		}
		if v.Incident, err = readIncident(ctx, tx, id, ""); err != nil {
			return err
		}
		if v.Alerts, err = sampleAlerts(ctx, tx, id); err != nil {
			return err
		}
		err = tx.GetContext(ctx, &store.JSON[*View]{V: v}, `
			SELECT json_build_object('alert_count', count(*), 'firing', count(*) FILTER (WHERE firing),
				'evidence', (SELECT coalesce(json_agg(body ORDER BY id), '[]') FROM evidence WHERE incident_id = $1),
				'looks', (SELECT coalesce(json_agg(l ORDER BY number), '[]') FROM (
					SELECT number, at, diagnosis, revising, feedback, facts->'changes' AS changes FROM looks WHERE incident_id = $1) l),
				'events', (SELECT coalesce(json_agg(e ORDER BY id), '[]') FROM (
					SELECT id, at, kind, actor, text, CASE WHEN kind <> ALL($4) THEN data END AS data FROM events WHERE incident_id = $1 AND kind <> ALL($2)
					UNION ALL (SELECT id, at, kind, actor, text, NULL FROM events WHERE incident_id = $1 AND kind = $3 ORDER BY id LIMIT 10)) e))
			FROM alerts WHERE incident_id = $1`, id,
			pq.Array([]incident.EventKind{incident.EventEvidence, incident.EventModelCall, incident.EventRefused, incident.EventQuery, incident.EventAlerts}), incident.EventAlerts,
			pq.Array([]incident.EventKind{incident.EventOpened, incident.EventDiagnosed, incident.EventProposed}))
		if err != nil {
			return err
		}
		if v.Proposals, err = readProposals(ctx, tx, `incident_id = $1`, id); err != nil || v.State != incident.NeedsPerson && v.pending() == nil {
			return err
		}
		v.People, err = policy.Everyone(ctx, tx)
		return err
	})
}

func (v *View) pending() *Proposal {
	if i := slices.IndexFunc(v.Proposals, func(p *Proposal) bool { return p.State == Pending }); i >= 0 {
		return v.Proposals[i]
	}
	return nil
}

// LastLook is the latest look, or nil.
func (v *View) LastLook() *Look {
	if len(v.Looks) == 0 {
		return nil
	}
	return &v.Looks[len(v.Looks)-1]
}

// LastFix is the latest proposal that is not a public message, or nil.
func (v *View) LastFix() *Proposal {
	for _, p := range slices.Backward(v.Proposals) {
		if !p.Public {
			return p
		}
	}
	return nil
}

// Cited returns a piece of evidence by its id.
func (v *View) Cited(id incident.EvidenceID) (incident.Evidence, bool) {
	if i := slices.IndexFunc(v.Evidence, func(e incident.Evidence) bool { return e.ID == id }); i >= 0 {
		return v.Evidence[i], true
	}
	return incident.Evidence{}, false
}

// Owners are the people to call when the incident needs someone.
func (v *View) Owners() []policy.Person {
	services := append([]string{""}, v.Services...)
	if look := v.LastLook(); look != nil {
		services = append(services, look.Diagnosis.Service)
	}
	return slices.DeleteFunc(slices.Clone(v.People), func(p policy.Person) bool {
		return !slices.ContainsFunc(services, func(s string) bool { return p.Holds(policy.Owner, v.Env, s) })
	})
}

// Awaited says who can still approve a pending proposal, and which approvals it lacks.
func (a *Agent) Awaited(v *View, p *Proposal) (people []policy.Person, lacking []string) {
	gate, _ := a.Policy.Regate(a.gate(p), a.DB.Now()) // a denial is for the click to report
	var approved []policy.Person
	for _, person := range gate.Approvers(v.People) {
		if slices.ContainsFunc(p.Decisions, func(d Decision) bool { return d.PersonID == person.ID }) {
			approved = append(approved, person)
		} else {
			people = append(people, person)
		}
	}
	return people, gate.Lacking(approved)
}

// A Filter selects incidents. Its zero fields select all.
type Filter struct {
	Open     bool
	State    incident.State
	Env      string
	Service  string
	Severity incident.Severity
	Kind     incident.Kind
	// Before is the last id of the previous page.
	Before incident.ID
	Limit  int
}

// ParseFilter reads the parts of a filter that come from a closed set. Each may be empty.
func ParseFilter(state, severity, kind string) (f Filter, err error) {
	word := func(s string) string {
		return strings.ToLower(strings.TrimSpace(strings.NewReplacer("_", " ", "-", " ").Replace(s)))
	}
	f.State, f.Kind = incident.State(word(state)), incident.Kind(word(kind))
	if f.State == "open" || f.State == "all" {
		f.Open, f.State = f.State == "open", ""
	}
	if f.State != "" && f.State != incident.Resolved && !slices.Contains(incident.OpenStates, f.State) {
		return f, incident.Invalid("%q is not a state. Use open, investigating, awaiting approval, acting, verifying, needs a person or resolved.", state)
	}
	if !slices.Contains([]incident.Kind{"", incident.KindAlert, incident.KindManual, incident.KindTicket}, f.Kind) {
		return f, incident.Invalid("%q is not a kind. Use alert, manual or ticket.", kind)
	}
	if word(severity) != "" {
		f.Severity, err = checkSeverity(severity)
	}
	return f, err
}

// Incidents lists incidents, newest first, for anyone who has a role.
func (a *Agent) Incidents(ctx context.Context, actor policy.Actor, f Filter) ([]incident.Incident, error) {
	if _, err := policy.Member(ctx, a.DB.DB, actor); err != nil {
		return nil, err
	}
	if f.Env != "" {
		f.Env = a.Environment(clean(f.Env, 100)).Name
	}
	return store.SelectJSON[incident.Incident](ctx, a.DB.DB, selectIncidents+`
		WHERE (NOT $1 OR state <> 'resolved') AND ($2 = '' OR state = $2) AND ($3 = '' OR env = $3) AND ($4 = '' OR services @> ARRAY[$4])
			AND ($5 = '' OR severity = $5) AND ($6 = '' OR kind = $6) AND ($7::bigint = 0 OR id < $7)
		ORDER BY id DESC LIMIT $8`,
		f.Open, f.State, f.Env, a.Environment(f.Env).Service(clean(f.Service, 253)), f.Severity, f.Kind, f.Before, PageSize(f.Limit))
}

// Whoami returns the actor as Deputy knows them. Anyone may ask.
func (a *Agent) Whoami(ctx context.Context, actor policy.Actor) (policy.Person, error) {
	return policy.Identify(ctx, a.DB.DB, actor)
}
