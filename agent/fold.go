package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
)

// siblingWindow is how close in time two callers of one dependency must fail to
// count as one outage. It is short because in most estates everything shares something.
const siblingWindow = 2 * time.Minute

// A candidate is an incident that a new alert may join.
type candidate struct {
	incident.Incident
	// Names are those of its alerts; Paged, the titles of those that came through PagerDuty.
	Names []string `json:"names"`
	Paged []string `json:"paged"`
	// LastEnd is when its alerts last cleared, by their sender's clock.
	LastEnd time.Time `json:"last_end"`
}

type mute struct{ Env, Name, Service string }

func (b *batch) loadCandidates(ctx context.Context) (err error) {
	if b.loaded {
		return nil
	}
	b.candidates, err = store.SelectJSON[*candidate](ctx, b, `
		SELECT to_jsonb(i) || (
			SELECT jsonb_build_object('names', array_agg(DISTINCT name), 'last_end', max(ends_at) FILTER (WHERE NOT firing AND ends_at > starts_at),
				'paged', array_agg(name) FILTER (WHERE key LIKE 'pagerduty/%'))
			FROM (SELECT * FROM alerts WHERE incident_id = i.id LIMIT 200) a)
		FROM incidents i
		WHERE (state <> 'resolved' OR resolved_at > $1) AND kind <> 'ticket' AND NOT drill AND merged_into = 0
		ORDER BY id`, b.Now.Add(-b.agent.Intake.Reopen))
	if err != nil {
		return fmt.Errorf("read open incidents: %w", err)
	}
	var mutes []mute
	err = b.SelectContext(ctx, &mutes, `SELECT env, name, service FROM mutes WHERE until > $1`, b.Now)
	b.loaded, b.mutes = true, map[mute]bool{}
	for _, m := range mutes {
		b.mutes[m] = true
	}
	return err
}

// begin finds or opens the incident of a new episode.
func (b *batch) begin(ctx context.Context, al incident.Alert, last *episode) error {
	if err := b.loadCandidates(ctx); err != nil {
		return err
	}
	if al.StartsAt.IsZero() {
		if al.StartsAt = b.Now; last != nil {
			al.StartsAt = incident.Latest(b.Now, last.EndsAt.Add(time.Microsecond))
		}
	}
	if b.mutes[mute{al.Env, al.Name, al.Service}] && (last == nil || !last.Open) {
		b.episodes.begin(al, 0, b.Now)
		return nil
	}
	c := b.choose(al, last)
	if c == nil {
		e, err := b.agent.create(ctx, b.Tx, incident.Incident{Env: al.Env, Kind: incident.KindAlert, Services: distinct([]string{al.Service}, 1),
			Title: cmp.Or(strings.TrimSpace(al.Summary), al.Name), Severity: al.Severity, StartedAt: al.StartsAt}, policy.Person{})
		if err != nil {
			return err
		}
		c = &candidate{Incident: e.inc}
		b.candidates, b.touched[c.ID] = append(b.candidates, c), &touch{edit: e, fresh: true}
	}
	t, err := b.touch(ctx, c.ID)
	if err != nil {
		return err
	}
	if t.inc.Open() != c.Open() {
		return errRaced
	}
	if !t.inc.Open() && (last != nil || !b.oldNews(c, al)) {
		t.reopen(al, b.returned(t.inc))
	}
	t.join(al)
	b.episodes.begin(al, c.ID, b.Now).Open = t.inc.Open()
	if c.Incident = t.inc; !slices.Contains(c.Names, al.Name) && len(c.Names) < 200 {
		c.Names = append(c.Names, al.Name)
	}
	if al.Page == nil {
		return nil
	}
	if c.Paged = append(c.Paged, al.Name); t.fresh || len(c.Paged) > maxPages {
		return nil
	}
	return t.briefLatePage(ctx, al.Page.ID)
}

// choose returns the incident that an alert belongs to, or nil. Closer ties win, and then newer incidents.
func (b *batch) choose(al incident.Alert, last *episode) *candidate {
	in := b.agent.Intake
	same := func(c *candidate) bool {
		return slices.ContainsFunc(c.Services, func(s string) bool { return strings.EqualFold(s, al.Service) }) ||
			al.Service == "" && slices.Contains(c.Names, al.Name) || c.twin(al)
	}
	among := func(c *candidate, services []string) bool {
		return slices.ContainsFunc(services, func(s string) bool { return slices.Contains(c.Services, s) })
	}
	find := func(tie func(*candidate) bool) *candidate {
		for _, c := range slices.Backward(b.candidates) {
			if c.Env == al.Env && tie(c) {
				return c
			}
		}
		return nil
	}
	if c := cmp.Or(
		find(func(c *candidate) bool { return c.Open() && last != nil && c.ID == last.Incident }),
		find(func(c *candidate) bool { return c.Open() && same(c) }),
	); c != nil {
		return c
	}
	g := b.agent.Environment(al.Env).graph.Load()
	chain, siblings := slices.Concat(g.dependencies(al.Service), g.dependents(al.Service)), g.siblings(al.Service)
	return cmp.Or(
		find(func(c *candidate) bool { return c.Open() && b.Now.Sub(c.AlertedAt) <= in.Fold && among(c, chain) }),
		find(func(c *candidate) bool {
			return c.Open() && b.Now.Sub(c.OpenedAt) <= siblingWindow && among(c, siblings)
		}),
		find(func(c *candidate) bool {
			return !c.Open() && same(c) && (c.LastEnd.IsZero() || al.StartsAt.Sub(c.LastEnd) <= in.Reopen)
		}),
	)
}

// oldNews reports whether an alert that is new to a resolved incident is only
// late, and not the outage coming back: it took a slower road, or it began
// before the healthy stretch that verified the fix. If it goes on firing, its repeats reopen the incident.
func (b *batch) oldNews(c *candidate, al incident.Alert) bool {
	return c.twin(al) && !al.StartsAt.After(c.ResolvedAt) ||
		c.Outcome == incident.Recovered && al.StartsAt.Before(c.ResolvedAt.Add(-b.agent.Verify.Hold))
}

// twin reports whether the incident already has this alert by the other road,
// directly or through PagerDuty, whose title then holds the alert's name.
func (c *candidate) twin(al incident.Alert) bool {
	holds := func(title, name, service string) bool {
		said := words(title)
		return slices.Contains(said, strings.ToLower(name)) && slices.Contains(said, strings.ToLower(service))
	}
	if al.Page == nil {
		return slices.ContainsFunc(c.Paged, func(title string) bool {
			return holds(title, al.Name, al.Service) || title == al.Name && slices.Contains(c.Services, al.Service)
		})
	}
	for _, service := range c.Services {
		for _, name := range c.Names {
			if !slices.Contains(c.Paged, name) && holds(al.Name+" "+al.Summary+" "+al.Service, name, service) {
				return true
			}
		}
	}
	return al.Summary != "" && al.Summary == c.Title && len(c.Paged) == 0
}

func (t *touch) join(al incident.Alert) {
	t.joined, t.inc.AlertedAt = append(t.joined, al), t.Now
	if al.Service != "" && len(t.inc.Services) < maxServices && !slices.Contains(t.inc.Services, al.Service) {
		t.inc.Services = append(t.inc.Services, al.Service)
	}
	if al.Severity.Rank() < t.inc.Severity.Rank() {
		t.inc.Severity, t.dirty = al.Severity, true
	}
}

func (b *batch) returned(inc incident.Incident) string {
	since := incident.Span(b.Now.Sub(inc.ResolvedAt))
	if inc.Outcome == incident.Recovered {
		return "The outage is back. The fix held for " + since + "."
	}
	return "The outage is back, " + since + " after it was resolved."
}

func (t *touch) reopen(al incident.Alert, why string) {
	t.inc.State, t.inc.Outcome, t.inc.Reason, t.inc.ResolvedAt, t.fresh = incident.Investigating, "", "", time.Time{}, true
	if t.inc.StartedAt = al.StartsAt; al.StartsAt.After(t.Now) {
		t.inc.StartedAt = t.Now
	}
	t.log(incident.EventReopened, "%s", why)
	t.enqueue(jobInvestigate)
	t.enqueueAt(jobWatch, t.Now.Add(t.agent.Intake.Silence))
}
