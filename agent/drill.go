package agent

import (
	"context"
	"slices"
	"time"

	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// A Drill is a simulated outage for a team to practise on. It runs through the
// real workflow in an environment of its own, which no alert or command can name.
type Drill interface {
	// Outage is what the simulation's monitoring and pipelines send when a drill opens. It holds one alert.
	Outage(opened time.Time) incident.Delivery
	// Environment has the simulation's sources and actions. They keep no state, so any replica can serve them.
	Environment(progress func(context.Context) (DrillProgress, error)) *Environment
}

// DrillProgress is how far the latest drill has come.
type DrillProgress struct {
	Opened time.Time
	Done   []DrillStep
}

// A DrillStep is an action that ran in a drill.
type DrillStep struct {
	incident.Step
	At time.Time
}

// notDrill is a condition on a table that has an incident_id.
const notDrill = `NOT EXISTS (SELECT FROM incidents WHERE incidents.id = incident_id AND drill)`

func (a *Agent) prepareDrill() error {
	if a.Drill == nil {
		return nil
	}
	a.drill = a.Drill.Environment(a.drillProgress)
	a.drill.Name = incident.DrillEnv
	return a.prepare(a.drill, nil)
}

// EnvironmentOf is Environment for the name that an incident or a proposal was stored under, which may be a drill's.
func (a *Agent) EnvironmentOf(stored string) *Environment {
	switch {
	case stored != incident.DrillEnv:
		return a.Environment(stored)
	case a.drill == nil:
		return unknownEnvironment(stored)
	}
	return a.drill
}

// StartDrill opens a drill for any responder. One runs at a time.
func (a *Agent) StartDrill(ctx context.Context, actor policy.Actor) (inc incident.Incident, err error) {
	err = policy.Act(ctx, a.DB, actor, 0, "start a drill", func(tx *store.Tx, p policy.Person) error {
		if !p.Responds(incident.DrillEnv, nil) {
			return policy.Refuse(ctx, tx, "A drill needs the responder or owner role.")
		} else if a.drill == nil {
			return incident.NotFound("This Deputy has no drill.")
		}
		if err := clearForDrill(ctx, tx); err != nil {
			return err
		}
		outage := a.Drill.Outage(tx.Now)
		for i := range outage.Changes {
			outage.Changes[i].Env = incident.DrillEnv
		}
		if err := insertChanges(ctx, tx, outage.Changes); err != nil {
			return err
		}
		al := outage.Alerts[0]
		al.Env, al.Service = incident.DrillEnv, a.serviceOf(a.drill, al.Labels)
		al.Severity, _ = incident.ParseSeverity(al.Labels["severity"])
		e, err := a.create(ctx, tx, incident.Incident{Env: al.Env, Drill: true, Kind: incident.KindAlert, Title: al.Summary,
			Services: []string{al.Service}, Severity: al.Severity, StartedAt: al.StartsAt}, p)
		if err != nil {
			return err
		}
		alerts := episodes{latest: map[string]*episode{}}
		alerts.begin(al, e.inc.ID, tx.Now)
		if err := alerts.save(ctx, tx); err != nil {
			return err
		}
		inc = e.inc
		return e.save(ctx)
	})
	return inc, err
}

// clearForDrill refuses while a drill is open, and forgets the last one's changes and cooldowns.
func clearForDrill(ctx context.Context, tx *store.Tx) error {
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('deputy drill'))`); err != nil {
		return err
	}
	var open []incident.ID
	if err := tx.SelectContext(ctx, &open, `SELECT id FROM incidents WHERE state <> 'resolved' AND drill`); err != nil {
		return err
	} else if len(open) > 0 {
		return incident.Conflict("The drill %s is still open. Finish it in its thread, or resolve it, and start again.", open[0])
	}
	_, err := tx.ExecContext(ctx, `WITH rested AS (DELETE FROM targets WHERE env = $1) DELETE FROM changes WHERE env = $1`, incident.DrillEnv)
	return err
}

func (a *Agent) drillProgress(ctx context.Context) (progress DrillProgress, err error) {
	// What was split off a drill shares its start.
	const latest = `FROM incidents WHERE drill AND started_at = (SELECT started_at FROM incidents WHERE drill ORDER BY id DESC LIMIT 1)`
	if err := a.DB.DB.GetContext(ctx, &progress.Opened, `SELECT min(opened_at) `+latest); err != nil {
		return progress, err
	}
	proposals, err := readProposals(ctx, a.DB.DB, `incident_id IN (SELECT id `+latest+`)`)
	for _, p := range proposals {
		for _, done := range p.Actions {
			if done.State == ActionDone {
				progress.Done = append(progress.Done, DrillStep{p.Step(done), done.StartedAt})
			}
		}
	}
	slices.SortStableFunc(progress.Done, func(x, y DrillStep) int { return x.At.Compare(y.At) })
	return progress, err
}
