package policy

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jmoiron/sqlx"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/store"
)

// Freeze stops every write in an environment, or in all if env is empty, until Unfreeze.
func Freeze(ctx context.Context, db *store.Store, a Actor, env, reason string) error {
	return setFreeze(ctx, db, a, "freeze", func(tx *store.Tx, admin Person) (string, error) {
		_, err := tx.ExecContext(ctx, `
			INSERT INTO freezes VALUES ($1, $2, $3) ON CONFLICT (env) DO UPDATE SET actor = $2, reason = $3`,
			env, admin.Name, redact.Text(reason))
		return strings.TrimSpace(fmt.Sprintf("%s froze %s. %s", admin.Name, cmp.Or(env, "every environment"), reason)), err
	})
}

// Unfreeze lifts the freeze of an environment, or every freeze if env is empty.
func Unfreeze(ctx context.Context, db *store.Store, a Actor, env string) error {
	return setFreeze(ctx, db, a, "unfreeze", func(tx *store.Tx, admin Person) (string, error) {
		var frozen []string
		if err := tx.SelectContext(ctx, &frozen, `SELECT env FROM freezes WHERE $1 = '' OR env IN ('', $1) ORDER BY env`, env); err != nil {
			return "", err
		}
		if len(frozen) == 0 {
			return "", incident.Conflict("There is no freeze to lift.")
		} else if env != "" && frozen[0] == "" {
			return "", incident.Conflict("Every environment is frozen. Unfreeze without naming one.")
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM freezes WHERE $1 IN ('', env)`, env)
		return fmt.Sprintf("%s lifted the freeze of %s.", admin.Name, cmp.Or(env, "every environment")), err
	})
}

func setFreeze(ctx context.Context, db *store.Store, a Actor, what string, fn func(*store.Tx, Person) (string, error)) error {
	return Act(ctx, db, a, 0, what, func(tx *store.Tx, admin Person) error {
		if !admin.Holds(Admin, "", "") {
			return Refuse(ctx, tx, "Only an admin can "+what+".")
		}
		text, err := fn(tx, admin)
		if err != nil {
			return err
		}
		tx.Record(incident.Event{Kind: incident.EventFreeze, Actor: admin.Name, Text: text}, nil)
		return nil
	})
}

// ReadOnlyIn reports whether read-only mode holds. It spares a drill, which changes nothing real.
func (p *Policy) ReadOnlyIn(env string) bool { return p.ReadOnly && env != incident.DrillEnv }

// Writable refuses while Deputy is read-only or the environment is frozen.
func (p *Policy) Writable(ctx context.Context, q sqlx.QueryerContext, env string) error {
	if p.ReadOnlyIn(env) {
		return incident.Forbidden("Deputy is read-only. To let it act, set policy.read_only to false.")
	}
	var freeze struct{ Actor, Reason string }
	err := sqlx.GetContext(ctx, q, &freeze, `SELECT actor, reason FROM freezes WHERE env IN ('', $1) LIMIT 1`, env)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read freezes: %w", err)
	}
	return incident.Forbidden("Changes are frozen by %s (%s). An admin can unfreeze.", freeze.Actor, cmp.Or(freeze.Reason, "no reason given"))
}
