// Package audit chains the event log by hashes, so that an edit shows.
//
// A writer commits each event with its digest and takes no lock. A job seals
// the digests into the chain afterwards, in the order in which it sees them.
// Whoever can rewrite the database can also rewrite the chain, which is why its
// head is copied to places that they cannot reach: the process log and chat.
package audit

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// A Head stands for the chain's first Position links.
type Head struct {
	Position int64  `db:"position"`
	Hash     []byte `db:"hash"`
}

// shown is how many bytes of a hash people copy.
const shown = 16

// String is empty for an empty chain.
func (h Head) String() string {
	if h.Position == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%x", h.Position, h.Hash[:min(len(h.Hash), shown)])
}

var headPattern = regexp.MustCompile(`^([1-9]\d{0,17})-([0-9a-f]{32})$`)

// ParseHead reads what String wrote.
func ParseHead(text string) (Head, error) {
	m := headPattern.FindStringSubmatch(strings.ToLower(strings.Trim(text, " \t\r\n\"'`.")))
	if m == nil {
		return Head{}, incident.Invalid("%q is not a head of the audit chain, which is a number, a hyphen and 32 hexadecimal digits.", incident.Shorten(text, 80))
	}
	position, _ := strconv.ParseInt(m[1], 10, 64)
	hash, _ := hex.DecodeString(m[2])
	return Head{position, hash}, nil
}

// Latest returns the chain's head.
func Latest(ctx context.Context, q sqlx.QueryerContext) (h Head, err error) {
	err = sqlx.GetContext(ctx, q, &h, `SELECT position, hash FROM chain ORDER BY position DESC LIMIT 1`)
	if errors.Is(err, sql.ErrNoRows) {
		return Head{}, nil
	}
	return h, err
}

func link(previous, digest []byte) []byte {
	sum := sha256.Sum256(append(previous[:len(previous):len(previous)], digest...))
	return sum[:]
}

const batch = 5000

// Seal chains every event that is committed, and returns the head.
func Seal(ctx context.Context, db *store.Store) (head Head, err error) {
	for sealed := batch; sealed == batch && err == nil; {
		err = db.Tx(ctx, func(tx *store.Tx) (err error) {
			head, sealed, err = sealBatch(ctx, tx)
			return err
		})
	}
	return head, err
}

func sealBatch(ctx context.Context, tx *store.Tx) (head Head, sealed int, err error) {
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('deputy chain'))`); err != nil {
		return head, 0, err
	}
	if head, err = Latest(ctx, tx); err != nil {
		return head, 0, err
	}
	var waiting []struct {
		ID     int64
		Digest []byte
	}
	err = tx.SelectContext(ctx, &waiting, `
		WITH taken AS (DELETE FROM unsealed WHERE event_id = ANY(ARRAY(SELECT event_id FROM unsealed ORDER BY 1 LIMIT $1)) RETURNING *)
		SELECT event_id AS id, digest FROM taken ORDER BY 1`, batch)
	if err != nil || len(waiting) == 0 {
		return head, 0, err
	}
	before, ids, hashes := head.Position, pq.Int64Array{}, pq.ByteaArray{}
	for _, w := range waiting {
		head = Head{head.Position + 1, link(head.Hash, w.Digest)}
		ids, hashes = append(ids, w.ID), append(hashes, head.Hash)
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO chain SELECT $1 + n, id, hash FROM unnest($2::bigint[], $3::bytea[]) WITH ORDINALITY AS l (id, hash, n)`, before, ids, hashes)
	return head, len(waiting), err
}

// Sealer is the standing job that seals each second, and logs a new head once a minute at most.
func Sealer(db *store.Store) store.Kind {
	var (
		mu       sync.Mutex
		logged   int64
		loggedAt time.Time
	)
	return store.Kind{Name: "seal", Queue: store.Steps, Standing: true, Run: func(ctx context.Context, _ string) (time.Time, error) {
		head, err := Seal(ctx, db)
		mu.Lock()
		defer mu.Unlock()
		now := db.Now()
		if err == nil && head.Position != logged && now.Sub(loggedAt) >= time.Minute {
			logged, loggedAt = head.Position, now
			db.Log.Info("the audit chain has a new head", "head", head.String())
		}
		return now.Add(time.Second), err
	}}
}
