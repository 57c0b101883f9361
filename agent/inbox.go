package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/encoding/json"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
	"deputy/internal/telemetry"
)

// maxWaiting bounds the bytes that wait for Postgres. Past it, senders are told to retry.
const maxWaiting = 48 << 20

// storeWithin is inside the five seconds that PagerDuty waits.
const storeWithin = 4 * time.Second

// The inbox commits many requests in one statement: while one group is being
// written, the next one gathers.
type inbox struct {
	mu        sync.Mutex
	gathering *group
	writing   chan struct{}
	arrived   chan struct{}
	stored    atomic.Int64 // requests since the correlator was last woken
}

// A group's context ends when it is committed, or fails, or has waited too long.
type group struct {
	context.Context
	end    context.CancelCauseFunc
	bodies [][]byte
	size   int
}

var errCommitted = errors.New("committed")

func newInbox() *inbox {
	return &inbox{writing: make(chan struct{}, 1), arrived: make(chan struct{}, 1)}
}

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
	g := in.gathering
	if g == nil {
		g = new(group)
		g.Context, g.end = context.WithCancelCause(context.Background())
		in.gathering = g
		go a.write(g)
	} else if g.size+len(body) > maxWaiting {
		in.mu.Unlock()
		return incident.Unavailable("Deputy is taking in alerts faster than Postgres can store them. Send this again.")
	}
	g.bodies, g.size = append(g.bodies, body), g.size+len(body)
	in.mu.Unlock()
	select {
	case <-g.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := context.Cause(g); !errors.Is(err, errCommitted) {
		return fmt.Errorf("store a delivery: %w", err)
	}
	return nil
}

// write takes its turn and commits a group. A connection that hangs costs its
// own group a 503, and holds up no later one.
func (a *Agent) write(g *group) {
	in := a.inbox
	defer time.AfterFunc(storeWithin, func() { g.end(context.DeadlineExceeded) }).Stop()
	select {
	case in.writing <- struct{}{}:
		context.AfterFunc(g, func() { <-in.writing })
	case <-g.Done():
	}
	in.mu.Lock()
	in.gathering = nil
	in.mu.Unlock()
	_, err := a.DB.DB.ExecContext(g, `INSERT INTO inbox (state, body) VALUES ('ready', $1)`, bytes.Join(g.bodies, nil))
	g.end(cmp.Or(err, errCommitted))
	in.stored.Add(int64(len(g.bodies)))
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

// wakeCorrelator saves the correlator the wait for its next poll. The busier
// intake is, the longer it rests, since a large batch costs far less for each alert.
func (a *Agent) wakeCorrelator(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.inbox.arrived:
			_ = a.DB.Wake(ctx, store.Job{Kind: jobCorrelate, Priority: 1}) // the poll covers a failure
			time.Sleep(min(time.Duration(a.inbox.stored.Swap(0))*time.Millisecond, 150*time.Millisecond))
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
