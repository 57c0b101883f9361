package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/internal/telemetry"
)

// maxWaiting bounds the bytes that wait for Postgres. Past it, senders are told to retry.
const maxWaiting = 48 << 20

// The inbox commits many requests in one statement: while one group is being
// written, the next one gathers.
type inbox struct {
	mu        sync.Mutex
	gathering *group
	writing   sync.Mutex
	arrived   chan struct{}
}

type group struct {
	body []byte
	done chan struct{}
	err  error
}

func newInbox() *inbox { return &inbox{arrived: make(chan struct{}, 1)} }

// Receive masks a delivery and returns once it is committed. A worker correlates it afterwards.
func (a *Agent) Receive(ctx context.Context, d incident.Delivery) (err error) {
	if len(d.Alerts)+len(d.Changes)+len(d.Tickets) == 0 {
		return nil
	}
	ctx, span := telemetry.Start(ctx, "intake", "delivery")
	defer func() { span.End(err) }()
	span.Count("deputy.alerts", len(d.Alerts))
	telemetry.Alerts.Add(float64(len(d.Alerts)))
	d.Trace = telemetry.Carry(ctx)
	for i := range d.Alerts {
		maskAlert(&d.Alerts[i])
	}
	for i := range d.Changes {
		maskChange(&d.Changes[i])
	}
	for i := range d.Tickets {
		if err := a.maskTicket(&d.Tickets[i]); err != nil {
			return err
		}
	}
	body, err := json.Marshal(d)
	if err != nil {
		return incident.Invalid("The delivery cannot be stored: %v", err)
	}
	if a.Pager != nil && a.Pager.CanRead() && slices.ContainsFunc(d.Alerts, func(al incident.Alert) bool { return al.Page != nil }) {
		return a.DB.Tx(ctx, func(tx *store.Tx) error {
			tx.Enqueue(store.Job{Kind: jobDetails})
			_, err := tx.ExecContext(ctx, `INSERT INTO inbox (state, body) VALUES ('details', $1)`, body)
			return err
		})
	}
	return a.commit(ctx, body)
}

func (a *Agent) commit(ctx context.Context, body []byte) error {
	in := a.inbox
	in.mu.Lock()
	g, first := in.gathering, in.gathering == nil
	if first {
		g = &group{body: body, done: make(chan struct{})}
		in.gathering = g
	} else if len(g.body)+len(body) <= maxWaiting {
		g.body = append(g.body, body...)
	} else {
		in.mu.Unlock()
		return incident.Unavailable("Deputy is taking in alerts faster than Postgres can store them. Send this again.")
	}
	in.mu.Unlock()
	if first {
		go a.write(g)
	}
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *Agent) write(g *group) {
	in := a.inbox
	in.writing.Lock()
	defer in.writing.Unlock()
	in.mu.Lock()
	in.gathering = nil
	in.mu.Unlock()
	// PagerDuty gives up after five seconds.
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
	defer cancel()
	if _, err := a.DB.DB.ExecContext(ctx, `INSERT INTO inbox (state, body) VALUES ('ready', $1)`, g.body); err != nil {
		g.err = fmt.Errorf("store a delivery: %w", err)
	}
	close(g.done)
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

// wakeCorrelator saves the correlator the wait for its next poll.
func (a *Agent) wakeCorrelator(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.inbox.arrived:
			_ = a.DB.Wake(ctx, store.Job{Kind: jobCorrelate, Priority: 1}) // the poll covers a failure
			time.Sleep(5 * time.Millisecond)                               // in a storm, one wake serves many groups
		}
	}
}

func clean(text string, limit int) string { return incident.Shorten(redact.Text(text), limit) }

// identifier keeps ids apart that masking or cutting would make equal.
func identifier(id string) string {
	if len(id) <= 100 && redact.Text(id) == id {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:16])
}

func maskAlert(al *incident.Alert) {
	al.Key, al.Name, al.RunbookURL = identifier(al.Key), clean(al.Name, 500), clean(al.RunbookURL, 1000)
	al.Summary, al.Description = clean(al.Summary, 2000), clean(al.Description, 4000)
	for key, value := range al.Labels {
		cleanKey, cleanValue := clean(key, 200), incident.Shorten(redact.Value(key, value), 1000)
		if cleanKey != key {
			delete(al.Labels, key)
		}
		if cleanKey != key || cleanValue != value {
			al.Labels[cleanKey] = cleanValue
		}
	}
	if p := al.Page; p != nil {
		p.ID, p.DedupKey, p.AcknowledgedBy = identifier(p.ID), clean(p.DedupKey, 255), clean(p.AcknowledgedBy, 80)
	}
}

func maskChange(c *incident.Change) {
	c.Old, c.New = redact.Value(c.Key, c.Old), redact.Value(c.Key, c.New)
	// A revert writes the old value back, so one that is too long is dropped, never cut.
	if len(c.Old) > 4000 || len(c.New) > 4000 {
		c.Old, c.New = "", ""
	}
	c.ID, c.Env, c.Service, c.Key = identifier(c.ID), clean(c.Env, 100), clean(c.Service, 253), clean(c.Key, 253)
	c.Summary, c.Author, c.Source = clean(c.Summary, 1000), clean(c.Author, 100), clean(c.Source, 100)
}
