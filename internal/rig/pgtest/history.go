package pgtest

import (
	"fmt"
	"strings"

	"github.com/jmoiron/sqlx"
)

// AddHistory gives a database that holds one incident a past of n.
func AddHistory(db *sqlx.DB, n int) {
	db.MustExec(strings.ReplaceAll(history, ":n", fmt.Sprint(n)))
	db.MustExec("VACUUM ANALYZE")
}

// history copies INC-1, whose fix is pending, until there are :n incidents and ten events for each. One in 200 is
// still open. The rare values are only in the oldest rows, which is the worst place for a list that starts at the newest.
const history = `
	INSERT INTO people (name) SELECT 'person' || g FROM generate_series(1, 200) g;
	INSERT INTO roles SELECT id, 'owner', '', 'service' || id FROM people WHERE name LIKE 'person%';
	INSERT INTO incidents (env, kind, title, text, services, severity, state, outcome, started_at, opened_at, alerted_at, resolved_at)
		SELECT CASE WHEN g < 9 THEN 'staging' ELSE env END, CASE WHEN g < 9 THEN 'ticket' ELSE kind END, title, text,
			ARRAY[CASE WHEN g < 9 THEN 'rare' ELSE 'service' || g % 200 END, 'storefront'], CASE WHEN g < 9 THEN 'info' WHEN g % 2 = 0 THEN severity ELSE 'warning' END,
			CASE WHEN g % 200 = 0 THEN state ELSE 'resolved' END, CASE WHEN g % 200 <> 0 THEN 'recovered' ELSE '' END, t, t, t,
			CASE WHEN g % 200 <> 0 THEN t + interval '9 min' END
		FROM incidents, generate_series(2, :n) g, LATERAL (SELECT now() - (:n - g) * interval '10 min' AS t) t ORDER BY g;
	INSERT INTO alerts (key, incident_id, name, service, firing, starts_at, ends_at, seen_at, body)
		SELECT key || g, g, name, service, firing, starts_at, ends_at, seen_at, body FROM alerts, generate_series(2, :n) g;
	INSERT INTO looks (incident_id, number, at, facts, diagnosis, revising, feedback, observation)
		SELECT g, number, at, facts, diagnosis, false, 'right', CASE WHEN g = :n THEN observation END FROM looks, generate_series(2, :n) g;
	INSERT INTO evidence (incident_id, id, body) SELECT g, id, body FROM generate_series(2, :n) g, evidence;
	INSERT INTO proposals (id, incident_id, public, terms, requested_by, created_at, expires_at, state, state_at)
		SELECT 'p' || g, g, public, terms, 0, created_at, expires_at, CASE WHEN g % 200 = 0 THEN state ELSE 'expired' END, state_at
		FROM proposals, generate_series(2, :n) g;
	INSERT INTO model_calls (incident_id, at, input_tokens, output_tokens, cost) SELECT id, opened_at, 1500, 200, 0.001 FROM incidents, generate_series(1, 2);
	INSERT INTO lessons (env, incident_id, position, service, trigger, signs, cause, action, fix, held, correction, author, at)
		SELECT env, id, 0, services[1], 'deploy', '{errors}', title, 'rollback', 'rollback', true, '', '', opened_at FROM incidents WHERE id > 1;
	INSERT INTO events (incident_id, at, kind, actor, text, data)
		SELECT g, at, CASE WHEN g < 9 THEN 'freeze' ELSE kind END, CASE WHEN g < 9 THEN 'ada' WHEN kind = 'proposed' THEN 'person' || g % 200 ELSE '' END, text, '{}'
		FROM generate_series(2, :n) g, (SELECT * FROM events WHERE incident_id = 1 ORDER BY id DESC LIMIT 10) e ORDER BY g, id`
