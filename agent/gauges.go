package agent

import (
	"context"

	"deputy/internal/incident"
	"deputy/internal/store"
)

// Gauges say how much work is waiting, across all replicas. They hold nothing that anyone wrote.
type Gauges struct {
	Open     map[incident.State]int `json:"open"`
	Pending  int                    `json:"pending"`
	Inbox    int                    `json:"inbox"`
	Parked   int                    `json:"parked"`
	Unsealed int                    `json:"unsealed"`
	// Failing counts jobs that have failed three times running.
	Failing int `json:"failing"`
	// Overdue is how long the job that has waited longest has been due, in seconds.
	Overdue float64 `json:"overdue"`
}

// Gauges reads them.
func (a *Agent) Gauges(ctx context.Context) (g Gauges, err error) {
	err = a.DB.Quick.GetContext(ctx, &store.JSON[*Gauges]{V: &g}, `
		SELECT json_build_object(
			'open', (SELECT json_object_agg(state, n) FROM (SELECT state, count(*) AS n FROM incidents WHERE state <> 'resolved' AND NOT drill GROUP BY 1) s),
			'pending', (SELECT count(*) FROM proposals WHERE state = 'pending' AND `+notDrill+`),
			'inbox', (SELECT count(*) FROM inbox WHERE state <> 'parked'),
			'parked', (SELECT count(*) FROM inbox WHERE state = 'parked'),
			'unsealed', (SELECT count(*) FROM unsealed),
			'failing', (SELECT count(*) FROM work WHERE attempts > 3),
			'overdue', (SELECT extract(epoch FROM $1 - min(due_at)) FROM work WHERE lease_until IS NULL AND due_at < $1 AND kind = ANY($2)))`,
		a.DB.Now(), a.DB.Kinds())
	return g, err
}
