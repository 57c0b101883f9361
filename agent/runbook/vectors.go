package runbook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"deputy/agent/model"
)

// A Vector is an embedded query. The zero Vector is near nothing.
type Vector struct {
	Model  string
	Values []float32
}

// ErrNoPgvector says that search goes by words alone.
var ErrNoPgvector = errors.New("this Postgres has no pgvector, or Deputy's role may not run CREATE EXTENSION vector")

// maxIndexed is the most dimensions that pgvector's index takes. Longer vectors are scanned.
const maxIndexed = 2000

// Embedded reports whether any section has a vector from this model, and so whether a query's is of use.
func Embedded(ctx context.Context, q sqlx.QueryerContext, model string) (ok bool, err error) {
	err = sqlx.GetContext(ctx, q, &ok, `
		SELECT to_regtype('vector') IS NOT NULL AND EXISTS (SELECT FROM runbook_vectors WHERE model = $1)`, model)
	return ok, err
}

// nearest returns the runbooks whose sections lie closest, each once.
func (v Vector) nearest(ctx context.Context, q sqlx.QueryerContext) (hits []hit, err error) {
	if len(v.Values) == 0 {
		return nil, nil
	}
	err = sqlx.SelectContext(ctx, q, &hits, fmt.Sprintf(`
		SELECT id, position, 1 - distance AS similarity FROM (
			SELECT DISTINCT ON (id) * FROM (
				SELECT runbook_id AS id, position, embedding::vector(%[1]d) <=> $1::real[]::vector AS distance
				FROM runbook_vectors WHERE cardinality(embedding) = %[1]d AND model = $2 ORDER BY distance LIMIT 40) near
			ORDER BY id, distance) books
		WHERE distance < 1 ORDER BY distance LIMIT $3`, len(v.Values)), pq.Float32Array(v.Values), v.Model, fused)
	return hits, err
}

// Embed gives a vector to each section that has none from this model, so a change of model embeds all again.
func Embed(ctx context.Context, db *sqlx.DB, embedder model.Embedder) error {
	for {
		var waiting []pending
		err := db.SelectContext(ctx, &waiting, `
			SELECT runbook_id AS id, position, title || E'\n' || heading || E'\n' || text AS text
			FROM runbook_sections s JOIN runbooks ON id = runbook_id
			WHERE NOT EXISTS (SELECT FROM runbook_vectors v WHERE (v.runbook_id, v.position, v.model) = (s.runbook_id, s.position, $1))
			LIMIT 100`, embedder.Name())
		if err != nil || len(waiting) == 0 {
			return err
		}
		var installed bool
		_, _ = db.ExecContext(ctx, `CREATE EXTENSION IF NOT EXISTS vector`) // the next line tells
		if err := db.GetContext(ctx, &installed, `SELECT to_regtype('vector') IS NOT NULL`); err != nil {
			return err
		} else if !installed {
			return ErrNoPgvector
		}
		if err := embed(ctx, db, embedder, waiting); err != nil {
			return err
		}
	}
}

type pending struct {
	ID, Position int
	Text         string
}

func embed(ctx context.Context, db *sqlx.DB, embedder model.Embedder, sections []pending) error {
	var texts []string
	for _, s := range sections {
		texts = append(texts, s.Text)
	}
	vectors, err := embedder.Embed(ctx, texts)
	if err != nil {
		return err
	}
	size := len(vectors[0])
	if size == 0 || slices.ContainsFunc(vectors, func(v []float32) bool { return len(v) != size }) {
		return fmt.Errorf("%s gave empty vectors, or vectors of different sizes", embedder.Name())
	}
	for i, s := range sections {
		// The section may have been replaced meanwhile.
		if _, err := db.ExecContext(ctx, `
			INSERT INTO runbook_vectors SELECT runbook_id, position, $3, $4 FROM runbook_sections WHERE runbook_id = $1 AND position = $2
			ON CONFLICT (runbook_id, position) DO UPDATE SET model = $3, embedding = $4`, s.ID, s.Position, embedder.Name(), pq.Float32Array(vectors[i])); err != nil {
			return err
		}
	}
	if size <= maxIndexed {
		_, err = db.ExecContext(ctx, fmt.Sprintf(`CREATE INDEX IF NOT EXISTS runbook_vectors_%[1]d ON runbook_vectors
			USING hnsw ((embedding::vector(%[1]d)) vector_cosine_ops) WHERE cardinality(embedding) = %[1]d`, size))
	}
	return err
}
