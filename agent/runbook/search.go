package runbook

import (
	"cmp"
	"context"
	"slices"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// A Result is a runbook that was found, with its section that fits best.
type Result struct {
	Name    string  `json:"name" doc:"The file's name"`
	Title   string  `json:"title"`
	Section string  `json:"section"`
	Text    string  `json:"text"`
	Score   float64 `json:"score"`
	// Match is the share of the query's words that the section holds.
	Match float64 `json:"match"`
	// Similarity is the cosine between the query and the section. It is 0 without embeddings.
	Similarity float64 `json:"similarity,omitempty"`
}

// A hit is a runbook in one ranking. Position is the section, or -1 to choose it by its words.
type hit struct {
	ID         int     `json:"id" db:"id"`
	Position   int     `json:"position" db:"position"`
	Score      float64 `json:"score" db:"score"`
	Similarity float64 `json:"similarity" db:"similarity"`
}

// maxQuery bounds the stems of one search.
const maxQuery = 64

// Search ranks runbooks by their words. If near, which may be nil, gives the
// query's vector, that ranking is joined with the one by cosine.
func Search(ctx context.Context, db *sqlx.DB, text string, limit int, near func() Vector) ([]Result, error) {
	stemmed, err := Stems(ctx, db, incident.Shorten(text, 4000))
	if err != nil {
		return nil, err
	}
	stems := stemmed[0][:min(len(stemmed[0]), maxQuery)]
	// BM25, up to four times over for naming the whole title. The first word counts double: a report begins with its subject.
	var hits []hit
	err = db.SelectContext(ctx, &hits, `
		SELECT id, -1 AS position, sum(weight * rarity) * (1 + sum(share)) ^ 2 AS score
		FROM unnest($1::text[]) AS q (term),
			LATERAL (SELECT array_agg(runbook_id) AS ids, array_agg(weight) AS weights, array_agg(share) AS shares,
					(1 + (q.term = $3)::int) * ln(1 + ((SELECT count(*) FROM runbooks)::float8 - count(*) + 0.5::float8) / (count(*) + 0.5::float8)) AS rarity
				FROM runbook_terms t WHERE t.term = q.term COLLATE "C") t,
			LATERAL (SELECT unnest(ids) AS id, unnest(weights) AS weight, unnest(shares) AS share) p
		GROUP BY id ORDER BY score DESC, id LIMIT $2`,
		pq.StringArray(unique(slices.Concat(stems, pairs(stems), beginnings(stems)))), max(limit, fused), cmp.Or(stems...))
	if err != nil {
		return nil, err
	}
	if near != nil {
		similar, err := near().nearest(ctx, db)
		if err != nil {
			return nil, err
		}
		hits = fuse(hits, similar)
	}
	if hits, err = namedFirst(ctx, db, text, hits); err != nil {
		return nil, err
	}
	return results(ctx, db, hits[:min(len(hits), limit)], unique(stems))
}

// namedFirst leads with the runbooks that the whole text names. In one letter case, an alert's name has no words to search by.
func namedFirst(ctx context.Context, q sqlx.QueryerContext, text string, hits []hit) ([]hit, error) {
	var named []hit
	err := sqlx.SelectContext(ctx, q, &named, `SELECT id, -1 AS position, $2::float8 AS score FROM runbooks WHERE keys && $1::text[] ORDER BY name LIMIT 3`,
		Keys(text), 1+cmp.Or(hits...).Score)
	return append(named, slices.DeleteFunc(hits, func(h hit) bool {
		return slices.ContainsFunc(named, func(n hit) bool { return n.ID == h.ID })
	})...), err
}

// fused is how many of each ranking are joined.
const fused = 20

// fuse joins two rankings by reciprocal rank, since their scores share no scale.
func fuse(byWords, byCosine []hit) []hit {
	if len(byCosine) == 0 {
		return byWords
	}
	var all []hit
	for _, ranking := range [][]hit{byWords, byCosine} {
		for rank, h := range ranking {
			h.Score = 1 / float64(10+rank)
			if i := slices.IndexFunc(all, func(other hit) bool { return other.ID == h.ID }); i < 0 {
				all = append(all, h)
			} else {
				h.Score += all[i].Score
				all[i] = h
			}
		}
	}
	slices.SortStableFunc(all, func(a, b hit) int { return cmp.Compare(b.Score, a.Score) })
	return all
}

func results(ctx context.Context, q sqlx.QueryerContext, hits []hit, stems []string) ([]Result, error) {
	if len(hits) == 0 {
		return []Result{}, nil
	}
	return store.SelectJSON[Result](ctx, q, `
		SELECT json_build_object('name', b.name, 'title', b.title, 'section', s.heading, 'text', s.text, 'score', h.score,
			'similarity', h.similarity, 'match', s.shared::float8 / greatest(cardinality($2::text[]), 1))
		FROM ROWS FROM (json_to_recordset($1) AS (id int, position int, score float8, similarity float8)) WITH ORDINALITY AS h
			JOIN runbooks b ON b.id = h.id,
			LATERAL (SELECT heading, text, (SELECT count(*) FROM unnest($2::text[]) w WHERE w = ANY(stems)) AS shared
				FROM runbook_sections WHERE runbook_id = h.id AND h.position IN (-1, position)
				ORDER BY shared DESC, position LIMIT 1) s
		ORDER BY h.ordinality`, store.JSON[[]hit]{V: hits}, pq.StringArray(stems))
}

// Selected returns the names of the runbooks that these keys select, in the keys' order.
func Selected(ctx context.Context, q sqlx.QueryerContext, keys pq.StringArray) (names []string, err error) {
	err = sqlx.SelectContext(ctx, q, &names, `
		SELECT name FROM runbooks WHERE keys && $1::text[]
		ORDER BY (SELECT min(array_position($1::text[], key)) FROM unnest(keys) key), name LIMIT 3`, keys)
	return names, err
}

// Advice returns the section of a runbook that says what to do, or else its first.
func Advice(ctx context.Context, q sqlx.QueryerContext, name string) ([]Result, error) {
	return store.SelectJSON[Result](ctx, q, `
		SELECT json_build_object('name', name, 'title', title, 'section', heading, 'text', text)
		FROM runbooks JOIN runbook_sections ON runbook_id = id WHERE name = $1
		ORDER BY heading ~* '\m(mitigat|remed|fix|resol|recover|what to do|action|steps)' AND length(text) > 20 DESC, position LIMIT 1`, name)
}
