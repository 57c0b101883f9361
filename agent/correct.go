package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// Take says "I'm on it". Deputy then pages nobody else for this incident.
func (a *Agent) Take(ctx context.Context, actor policy.Actor, id incident.ID) error {
	return a.respond(ctx, actor, id, "take the incident", func(e *edit) error {
		if err := e.mustBeOpen(); err != nil || e.inc.Lead == e.by.Name {
			return err
		}
		e.inc.Lead = e.by.Name
		e.log(incident.EventCorrected, "%s is on it.", e.by.Name)
		return nil
	})
}

// SetSeverity corrects an incident's severity.
func (a *Agent) SetSeverity(ctx context.Context, actor policy.Actor, id incident.ID, text string) error {
	severity, err := checkSeverity(text)
	if err != nil {
		return err
	}
	return a.respond(ctx, actor, id, "set the severity", func(e *edit) error {
		e.inc.Severity = severity
		e.log(incident.EventCorrected, "%s set the severity to %s.", e.by.Name, severity)
		return nil
	})
}

// SetService names the service that an incident is really about, and investigates that.
func (a *Agent) SetService(ctx context.Context, actor policy.Actor, id incident.ID, name string) error {
	if name = clean(strings.TrimSpace(name), 253); name == "" {
		return incident.Invalid("Name a service.")
	}
	return a.respond(ctx, actor, id, "set the service", func(e *edit) error {
		if err := e.mustBeOpen(); err != nil {
			return err
		}
		// The services that alerted stay, so that their next alerts still find this incident.
		if name = e.env.Service(name); e.inc.Kind != incident.KindAlert {
			e.inc.Services = nil
		}
		e.inc.Services = distinct(append([]string{name}, e.inc.Services...), maxServices)
		e.log(incident.EventCorrected, "%s set the service to %s.", e.by.Name, name)
		return e.rethink(ctx, e.by.Name+" corrected the service.")
	})
}

// regroup is respond for moving alerts between incidents.
func (a *Agent) regroup(ctx context.Context, actor policy.Actor, id incident.ID, what string, fn func(*edit) error) error {
	return policy.Act(ctx, a.DB, actor, id, what, func(tx *store.Tx, p policy.Person) error {
		if err := lockAlerts(ctx, tx); err != nil {
			return err
		}
		return a.editIn(ctx, tx, id, p, func(e *edit) error { return e.ifResponder(ctx, fn) })
	})
}

func (e *edit) ifResponder(ctx context.Context, fn func(*edit) error) error {
	if err := mustRespond(ctx, e, e.by, e.inc.Env, e.inc.Services); err != nil {
		return err
	}
	if err := e.mustBeOpen(); err != nil {
		return err
	}
	return fn(e)
}

// Merge moves an incident's alerts into another, and closes it.
func (a *Agent) Merge(ctx context.Context, actor policy.Actor, id, into incident.ID) error {
	if id == into {
		return incident.Invalid("Name two different incidents.")
	}
	return a.regroup(ctx, actor, id, "merge into "+into.String(), func(from *edit) error {
		return a.editIn(ctx, from.Tx, into, from.by, func(to *edit) error {
			return to.ifResponder(ctx, func(to *edit) error { return merge(ctx, from, to) })
		})
	})
}

func merge(ctx context.Context, from, to *edit) error {
	switch {
	case from.inc.Env != to.inc.Env || from.inc.Drill != to.inc.Drill:
		return incident.Conflict("%s and %s are in different environments.", from.inc.ID, to.inc.ID)
	case from.inc.State == incident.Acting || from.inc.State == incident.Verifying:
		return incident.Conflict("An action is under way in %s. Wait for it, or merge the other way.", from.inc.ID)
	}
	_, err := from.ExecContext(ctx, `
		WITH moved AS (DELETE FROM alerts WHERE incident_id = $1 RETURNING *)
		INSERT INTO alerts SELECT key, $2, name, service, firing, starts_at, ends_at, seen_at, body FROM moved
		ON CONFLICT (key, incident_id) DO UPDATE SET firing = excluded.firing, starts_at = excluded.starts_at,
			ends_at = excluded.ends_at, seen_at = excluded.seen_at WHERE excluded.starts_at > alerts.starts_at`, from.inc.ID, to.inc.ID)
	if err != nil {
		return err
	}
	to.inc.Services = distinct(slices.Concat(to.inc.Services, from.inc.Services), maxServices)
	if from.inc.Severity.Rank() < to.inc.Severity.Rank() {
		to.inc.Severity = from.inc.Severity
	}
	if from.inc.StartedAt.Before(to.inc.StartedAt) {
		to.inc.StartedAt = from.inc.StartedAt
	}
	to.log(incident.EventCorrected, "%s merged %s into this incident.", to.by.Name, from.inc.ID)
	to.enqueue(jobRelook)
	from.inc.MergedInto = to.inc.ID
	return from.resolve(ctx, incident.Merged, fmt.Sprintf("%s merged it into %s.", from.by.Name, to.inc.ID))
}

// Split moves one service, with its alerts, to a new incident.
func (a *Agent) Split(ctx context.Context, actor policy.Actor, id incident.ID, service string) (split incident.ID, err error) {
	err = a.regroup(ctx, actor, id, "split", func(from *edit) error {
		service = from.env.Service(service)
		i := slices.IndexFunc(from.inc.Services, func(s string) bool { return strings.EqualFold(s, service) })
		if i < 0 || len(from.inc.Services) == 1 {
			return incident.Invalid("Name one of several services to split off. %s has: %s.", id, strings.Join(distinct(from.inc.Services, 20), ", "))
		}
		service = from.inc.Services[i]
		to, err := a.create(ctx, from.Tx, incident.Incident{Env: from.inc.Env, Kind: from.inc.Kind, Severity: from.inc.Severity, Drill: from.inc.Drill,
			Services: []string{service}, Title: fmt.Sprintf("%s, split from %s", service, id), StartedAt: from.inc.StartedAt}, from.by)
		if err != nil {
			return err
		}
		split, from.inc.Services = to.inc.ID, slices.Delete(from.inc.Services, i, i+1)
		if _, err := from.ExecContext(ctx, `UPDATE alerts SET incident_id = $3 WHERE incident_id = $1 AND lower(service) = lower($2)`, id, service, split); err != nil {
			return err
		}
		from.log(incident.EventCorrected, "%s split %s off into %s.", from.by.Name, service, split)
		if err := to.save(ctx); err != nil {
			return err
		}
		if err := from.rethink(ctx, service+" was split off."); err != nil {
			return err
		}
		return from.resolveIfClear(ctx)
	})
	return split, err
}

// maxMute keeps a mute from outliving everyone's memory of it.
const maxMute = 30 * 24 * time.Hour

// Mute keeps an incident's alerts from opening another for a time. A time of 0 ends the mute.
func (a *Agent) Mute(ctx context.Context, actor policy.Actor, id incident.ID, d time.Duration) error {
	if d < 0 || d > maxMute {
		return incident.Invalid("A mute lasts 30 days at most.")
	}
	return a.respond(ctx, actor, id, "mute", func(e *edit) error {
		var muted []incident.Alert
		err := e.SelectContext(ctx, &muted, `
			INSERT INTO mutes SELECT DISTINCT $2::text, name, service, $3::timestamptz FROM alerts WHERE incident_id = $1
			ON CONFLICT (env, name, service) DO UPDATE SET until = excluded.until RETURNING name, service`, id, e.inc.Env, e.Now.Add(d))
		switch {
		case err != nil:
			return err
		case len(muted) == 0:
			return incident.Conflict("%s has no alerts to mute.", id)
		case d == 0:
			e.log(incident.EventMuted, "%s unmuted %s.", e.by.Name, describeAlerts(muted))
		default:
			e.log(incident.EventMuted, "%s muted %s for %s.", e.by.Name, describeAlerts(muted), incident.Span(d))
		}
		return nil
	})
}
