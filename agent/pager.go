package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// A Pager is PagerDuty. Calling a person never needs approval.
type Pager interface {
	CanRead() bool
	CanPage() bool
	Details(ctx context.Context, al incident.Alert) (incident.Alert, error)
	Note(ctx context.Context, pageID, text string) error
	Page(ctx context.Context, dedupKey, summary string, severity incident.Severity, link string) error
	EndPage(ctx context.Context, dedupKey string) error
}

// fetchDetails gives PagerDuty's alerts their labels before they are grouped.
// It is a job of its own so that a slow PagerDuty holds up no other alert.
func (a *Agent) fetchDetails(ctx context.Context, _ string) (time.Time, error) {
	var rows []struct {
		ID   int64
		Body []byte
	}
	if err := a.DB.DB.SelectContext(ctx, &rows, `SELECT id, body FROM inbox WHERE state = 'details' ORDER BY id LIMIT 16`); err != nil || len(rows) == 0 {
		return time.Time{}, err
	}
	var fetches errgroup.Group
	for i := range rows {
		fetches.Go(func() (err error) {
			rows[i].Body, err = a.withDetails(ctx, rows[i].Body)
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		return time.Time{}, err
	}
	return a.DB.Now(), a.DB.Tx(ctx, func(tx *store.Tx) error {
		for _, row := range rows {
			if _, err := tx.ExecContext(ctx, `UPDATE inbox SET state = 'ready', body = $2 WHERE id = $1`, row.ID, row.Body); err != nil {
				return err
			}
		}
		tx.Enqueue(store.Job{Kind: jobCorrelate, Priority: 1})
		return nil
	})
}

func (a *Agent) withDetails(ctx context.Context, body []byte) ([]byte, error) {
	var d incident.Delivery
	if err := json.Unmarshal(body, &d); err != nil {
		return nil, err
	}
	for i, al := range d.Alerts {
		if a.Pager == nil || al.Page == nil || !al.Firing || ownPage(al) != 0 {
			continue
		}
		detailed, err := retryWithin(ctx, 5*time.Second, func(ctx context.Context) (incident.Alert, error) { return a.Pager.Details(ctx, al) })
		if err != nil {
			a.DB.Log.Warn("cannot read an alert's details from PagerDuty; using its service name", "page", al.Page.ID, "error", err)
			continue
		}
		maskAlert(&detailed)
		d.Alerts[i] = detailed
	}
	return json.Marshal(d)
}

var ownTitle = regexp.MustCompile(`^\[Deputy (INC-\d+)\]`)

// ownPage returns the incident for which Deputy itself raised this page, or 0.
func ownPage(al incident.Alert) incident.ID {
	for _, title := range []string{al.Summary, al.Name} {
		if m := ownTitle.FindStringSubmatch(title); m != nil {
			id, _ := incident.ParseID(m[1])
			return id
		}
	}
	return 0
}

// followPager takes acknowledgements, and keeps Deputy's own pages from opening incidents.
func (b *batch) followPager(ctx context.Context, al incident.Alert, last *episode) (handled bool, err error) {
	if al.Page == nil {
		return false, nil
	}
	id, by := ownPage(al), al.Page.AcknowledgedBy
	own := id != 0
	if !own && by != "" && last != nil {
		id = last.Incident
	}
	if id == 0 || by == "" {
		return own, nil
	}
	t, err := b.touch(ctx, id)
	if incident.CodeOf(err) == incident.CodeNotFound {
		return true, nil
	} else if err != nil {
		return true, err
	}
	if t.inc.Open() && t.inc.Lead != by {
		t.inc.Lead = by
		t.log(incident.EventCorrected, "%s acknowledged this in PagerDuty.", by)
	}
	return true, nil
}

// tellPager sends PagerDuty what it has not yet been told: notes on the pages
// behind the incident, and Deputy's own page and its end.
func (a *Agent) tellPager(ctx context.Context, id incident.ID) (time.Time, error) {
	inc, err := readIncident(ctx, a.DB.DB, id, "")
	if err != nil || a.Pager == nil {
		return time.Time{}, err
	}
	var events []incident.Event
	err = a.DB.DB.SelectContext(ctx, &events, `
		SELECT * FROM events WHERE incident_id = $1 AND kind IN ($2, $3, $4) AND id > (SELECT paged_to FROM incidents WHERE id = $1)
		ORDER BY id`, id, incident.EventDiagnosed, incident.EventPaged, incident.EventResolved)
	if err != nil {
		return time.Time{}, err
	}
	for _, event := range events {
		if err := a.tell(ctx, inc, event); err != nil {
			// A page is worth trying for longer than a note, which must not hold one up.
			if event.Kind == incident.EventPaged && store.Attempt(ctx) <= 2*maxAttempts || store.Attempt(ctx) < 3 {
				return time.Time{}, err
			}
			if err := a.edit(ctx, id, func(e *edit) error {
				e.log(incident.EventNotice, "PagerDuty was not told (%s): %v", event.Kind, err)
				return nil
			}); err != nil {
				return time.Time{}, err
			}
		}
		if _, err := a.DB.DB.ExecContext(ctx, `UPDATE incidents SET paged_to = $2 WHERE id = $1`, id, event.ID); err != nil {
			return time.Time{}, err
		}
	}
	return time.Time{}, nil
}

func (a *Agent) tell(ctx context.Context, inc incident.Incident, event incident.Event) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	key := fmt.Sprintf("deputy-%s-%d", inc.ID, inc.OpenedAt.Unix())
	if event.Kind == incident.EventPaged {
		summary := fmt.Sprintf("[Deputy %s] %s. %s", inc.ID, strings.TrimSuffix(inc.Title, "."), event.Text)
		return a.Pager.Page(ctx, key, incident.Shorten(summary, 250), inc.Severity, a.Link(inc.ID))
	}
	var paged bool
	if err := a.DB.DB.GetContext(ctx, &paged, `SELECT EXISTS (SELECT FROM events WHERE incident_id = $1 AND kind = $2)`, inc.ID, incident.EventPaged); err != nil {
		return err
	}
	if event.Kind == incident.EventResolved && paged {
		if err := a.Pager.EndPage(ctx, key); err != nil {
			return err
		}
	}
	var pages []string
	err := a.DB.DB.SelectContext(ctx, &pages, `
		SELECT body->'page'->>'id' FROM alerts WHERE incident_id = $1 AND key LIKE 'pagerduty/%' ORDER BY starts_at LIMIT $2`, inc.ID, maxPages)
	for _, page := range pages {
		if err == nil {
			err = a.notePage(ctx, page, event)
		}
	}
	return err
}

// maxPages bounds the PagerDuty incidents that get one incident's notes.
const maxPages = 5

func (a *Agent) notePage(ctx context.Context, page string, e incident.Event) error {
	if a.Pager == nil || !a.Pager.CanRead() {
		return nil
	}
	return a.Pager.Note(ctx, page, strings.TrimSpace(fmt.Sprintf("Deputy %s: %s %s", e.Incident, e.Text, a.Link(e.Incident))))
}

// briefLatePage has a page told the diagnosis that came before it, as one does when the alert also arrives directly.
func (e *edit) briefLatePage(ctx context.Context, page string) error {
	var diagnosis int64
	err := e.GetContext(ctx, &diagnosis, `SELECT coalesce(max(id), 0) FROM events WHERE incident_id = $1 AND kind = $2`, e.inc.ID, incident.EventDiagnosed)
	if diagnosis != 0 && e.agent.Pager != nil {
		e.Enqueue(store.Job{Kind: jobBriefPage, Subject: fmt.Sprint(diagnosis, " ", page)})
	}
	return err
}

func (a *Agent) briefPage(ctx context.Context, subject string) (time.Time, error) {
	if store.Attempt(ctx) > 3 {
		return time.Time{}, nil // the failures are in the log, and the thread has the diagnosis
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	id, page, _ := strings.Cut(subject, " ")
	var diagnosis incident.Event
	if err := a.DB.DB.GetContext(ctx, &diagnosis, `SELECT * FROM events WHERE id = $1`, id); err != nil {
		return time.Time{}, err
	}
	return time.Time{}, a.notePage(ctx, page, diagnosis)
}

// Link is the incident's page in the console, or "" without a public URL.
func (a *Agent) Link(id incident.ID) string {
	if a.PublicURL == "" {
		return ""
	}
	return strings.TrimRight(a.PublicURL, "/") + "/incidents/" + id.String()
}

// notifyPager has PagerDuty told of the edit's events.
func (e *edit) notifyPager() {
	if e.agent.Pager != nil && !e.inc.Drill {
		e.enqueue(jobPager)
	}
}

// page calls a person through PagerDuty, unless someone is on it already.
func (e *edit) page(why string) {
	if p := e.agent.Pager; p != nil && p.CanPage() && e.inc.Lead == "" && !e.inc.Drill && e.inc.Kind != incident.KindTicket {
		e.log(incident.EventPaged, "%s", why)
		e.notifyPager()
	}
}
