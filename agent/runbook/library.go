package runbook

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"deputy/internal/store"
)

// Config is the runbooks section of the configuration.
type Config struct {
	// Dir is a folder that Deputy keeps in step with. By default there is none.
	Dir string `yaml:"dir"`
}

// An Entry describes a stored runbook.
type Entry struct {
	Name     string    `json:"name"`
	Title    string    `json:"title"`
	Sections int       `json:"sections"`
	Checks   bool      `json:"checks" doc:"Whether it carries checks"`
	Synced   bool      `json:"synced" doc:"Whether it comes from the configured folder"`
	Digest   string    `json:"digest" doc:"The SHA-256 of the file"`
	AddedBy  string    `json:"added_by"`
	AddedAt  time.Time `json:"added_at"`
}

// Digest identifies a file's content.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// List returns the runbook with a name, or all of them if it is empty.
func List(ctx context.Context, q sqlx.QueryerContext, name string) ([]Entry, error) {
	return entries(ctx, q, `$1 = '' OR name = $1 ORDER BY name`, name)
}

// Page returns the runbooks whose names follow after.
func Page(ctx context.Context, q sqlx.QueryerContext, after string, limit int) ([]Entry, error) {
	return entries(ctx, q, `name > $1 ORDER BY name LIMIT $2`, after, limit)
}

// Sections returns a runbook's text.
func Sections(ctx context.Context, q sqlx.QueryerContext, name string) ([]Section, error) {
	return store.SelectJSON[Section](ctx, q, `
		SELECT json_build_object('heading', heading, 'text', text) FROM runbook_sections
		WHERE runbook_id = (SELECT id FROM runbooks WHERE name = $1) ORDER BY position`, name)
}

func entries(ctx context.Context, q sqlx.QueryerContext, where string, args ...any) ([]Entry, error) {
	return store.SelectJSON[Entry](ctx, q, `
		SELECT to_json(b) FROM (
			SELECT name, title, checks IS NOT NULL AS checks, synced, digest, added_by, added_at,
				(SELECT count(*) FROM runbook_sections WHERE runbook_id = id) AS sections
			FROM runbooks WHERE `+where+`) b`, args...)
}

// Lock serialises changes to one runbook, and returns it if it exists.
func Lock(ctx context.Context, tx *store.Tx, name string) (Entry, error) {
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('deputy runbooks'), hashtext($1))`, name); err != nil {
		return Entry{}, err
	}
	found, err := List(ctx, tx, name)
	if err != nil || len(found) == 0 || name == "" {
		return Entry{}, err
	}
	return found[0], nil
}

// Remove deletes a runbook, if it exists.
func Remove(ctx context.Context, tx *store.Tx, name string) error {
	_, err := tx.ExecContext(ctx, `
		WITH gone AS (DELETE FROM runbooks WHERE name = $1 RETURNING id)
		DELETE FROM runbook_terms WHERE runbook_id = (SELECT id FROM gone)`, name)
	return err
}

// An Indexed is a book with its terms worked out, which is too slow to do inside a transaction.
type Indexed struct {
	Book
	sections        []indexedSection
	terms           pq.StringArray
	weights, shares pq.Float64Array
}

type indexedSection struct {
	Section
	Position int      `json:"position"`
	Stems    []string `json:"stems"`
}

// link is an address, whose words are about another page.
var link = regexp.MustCompile(`\]\([^)\n]*\)|https?://\S+`)

// Index prepares a book for Put.
func Index(ctx context.Context, q sqlx.QueryerContext, b Book) (Indexed, error) {
	texts := []string{qualified(b.Name) + " " + b.Title}
	for _, s := range b.Sections {
		texts = append(texts, s.Heading+" "+link.ReplaceAllString(s.Text, " "))
	}
	stems, err := Stems(ctx, q, texts...)
	if err != nil {
		return Indexed{}, err
	}
	x := Indexed{Book: b}
	for i, s := range b.Sections {
		x.sections = append(x.sections, indexedSection{s, i, unique(stems[i+1])})
	}
	shares := titleShares(stems[0])
	for term, weight := range weigh(stems[0], stems[1:]) {
		x.terms, x.weights, x.shares = append(x.terms, term), append(x.weights, weight), append(x.shares, shares[term])
	}
	return x, nil
}

// Put stores a book in place of any with its name. The entry gives its origin.
func Put(ctx context.Context, tx *store.Tx, x Indexed, e Entry) error {
	if err := Remove(ctx, tx, x.Name); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `
		WITH book AS (
			INSERT INTO runbooks (name, title, keys, checks, digest, synced, added_by, added_at)
			VALUES ($1, $2, $3, nullif($4, 'null')::json, $5, $6, $7, $8) RETURNING id),
		sections AS (
			INSERT INTO runbook_sections SELECT id, position, heading, text, coalesce(stems, '{}')
			FROM book, json_to_recordset($9) AS s (position int, heading text, text text, stems text[]))
		INSERT INTO runbook_terms SELECT term, id, weight, share FROM book, unnest($10::text[], $11::real[], $12::real[]) AS t (term, weight, share)`,
		x.Name, x.Title, Keys(append([]string{qualified(x.Name), stem(x.Name), x.Title}, x.Alerts...)...), store.JSON[*Checks]{V: x.Checks},
		e.Digest, e.Synced, e.AddedBy, e.AddedAt, store.JSON[[]indexedSection]{V: x.sections}, x.terms, x.weights, x.shares)
	return err
}

// Keys gives names the one spelling by which they select a runbook.
func Keys(names ...string) pq.StringArray {
	keys := pq.StringArray{}
	for _, name := range names {
		if key := strings.Join(Words(name), ""); key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Linked returns the names that a runbook_url may mean: its last two parts, its last, and its anchor. It is never fetched.
func Linked(address string) []string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return nil
	}
	return []string{qualified(u.Path), stem(u.Path), strings.TrimPrefix(u.Fragment, "alert-name-")}
}

// A Checked is a runbook that carries checks.
type Checked struct {
	Name   string   `json:"name"`
	Digest string   `json:"digest"`
	Keys   []string `json:"keys"`
	Checks Checks   `json:"checks"`
}

// WithChecks returns the runbooks that carry checks, by name.
func WithChecks(ctx context.Context, q sqlx.QueryerContext) ([]Checked, error) {
	return store.SelectJSON[Checked](ctx, q, `
		SELECT json_build_object('name', name, 'digest', digest, 'keys', keys, 'checks', checks) FROM runbooks WHERE checks IS NOT NULL ORDER BY name`)
}
