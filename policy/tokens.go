package policy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
	"deputy/internal/store"
)

// The kinds of credential.
const (
	kindToken   = "token"
	kindSession = "session"
	kindLink    = "link"
)

// ErrUnknownCredential says that a token or a session is wrong, expired or revoked.
var ErrUnknownCredential = errors.New("the credential is wrong, expired or revoked")

// A Token lets a script act as a person, with the roles that the person has at each request.
type Token struct {
	ID        int64     `json:"id"`
	Person    string    `json:"person"`
	Write     bool      `json:"write"`
	Label     string    `json:"label,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// Access is read-only or write.
func (t Token) Access() string {
	if t.Write {
		return "write"
	}
	return "read-only"
}

// A secret has 130 random bits, so a fast hash is enough.
func hashOf(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

func issue(ctx context.Context, tx *store.Tx, kind string, person int64, t *Token, life time.Duration) (secret string, err error) {
	secret, t.CreatedAt, t.ExpiresAt = "dpy_"+rand.Text(), tx.Now, tx.Now.Add(life)
	err = tx.GetContext(ctx, &t.ID, `
		INSERT INTO credentials (person_id, kind, hash, write, label, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id`,
		person, kind, hashOf(secret), t.Write, t.Label, t.CreatedAt, t.ExpiresAt)
	return secret, err
}

func recordAccess(tx *store.Tx, by Person, format string, a ...any) {
	tx.Record(incident.Event{Kind: incident.EventAccess, Actor: by.Name, Text: by.Name + " " + fmt.Sprintf(format, a...) + "."}, nil)
}

// asOperator keeps credentials from admins, who could otherwise become an owner by making that owner's.
func (p People) asOperator(ctx context.Context, a Actor, what string, fn func(*store.Tx, Person) error) error {
	return Act(ctx, p.DB, a, 0, what, func(tx *store.Tx, by Person) error {
		if !by.operator {
			return incident.Forbidden("Only the command line can %s.", what)
		}
		return fn(tx, by)
	})
}

// CreateToken makes a token for t.Person, as t.Write and t.Label say. The secret cannot be read again.
func (p People) CreateToken(ctx context.Context, a Actor, t Token, life time.Duration) (made Token, secret string, err error) {
	if life <= 0 {
		return t, "", incident.Invalid("A token must last for some time.")
	}
	t.Label = incident.Shorten(redact.Text(phrase.OneLine(t.Label)), 80)
	err = p.asOperator(ctx, a, "make a token", func(tx *store.Tx, by Person) error {
		holder, err := Find(ctx, tx, t.Person)
		if err != nil {
			return err
		}
		t.Person = holder.Name
		secret, err = issue(ctx, tx, kindToken, holder.ID, &t, life)
		recordAccess(tx, by, "made %s token number %d for %s, until %s", t.Access(), t.ID, t.Person, t.ExpiresAt.Format(time.DateOnly))
		return err
	})
	return t, secret, err
}

// Tokens lists every API token, without its secret.
func (p People) Tokens(ctx context.Context, a Actor) (tokens []Token, err error) {
	err = p.asOperator(ctx, a, "list tokens", func(tx *store.Tx, _ Person) error {
		tokens, err = store.SelectJSON[Token](ctx, tx, `
			SELECT to_json(t) FROM (
				SELECT c.id, name AS person, write, label, created_at, expires_at, revoked_at
				FROM credentials c JOIN people p ON p.id = person_id WHERE kind = $1) t ORDER BY id`, kindToken)
		return err
	})
	return tokens, err
}

// RevokeTokens ends the tokens that a text names: one by its number or its secret, or all of a person's. It returns their numbers.
func (p People) RevokeTokens(ctx context.Context, a Actor, which string) (ids []int64, err error) {
	which = strings.TrimSpace(which)
	err = p.asOperator(ctx, a, "revoke a token", func(tx *store.Tx, by Person) error {
		var ended []struct {
			ID   int64
			Name string
		}
		err := tx.SelectContext(ctx, &ended, `
			UPDATE credentials c SET revoked_at = $1 FROM people p
			WHERE p.id = person_id AND kind = $2 AND revoked_at IS NULL AND (c.id::text = $3 OR lower(name) = lower($3) OR hash = $4)
			RETURNING c.id, name`, tx.Now, kindToken, redact.Text(which), hashOf(which))
		if err == nil && len(ended) == 0 {
			return incident.NotFound("No token in use has that number, secret or holder. See `deputy tokens list`.")
		}
		ids = nil
		for _, t := range ended {
			ids = append(ids, t.ID)
			recordAccess(tx, by, "revoked token number %d of %s", t.ID, t.Name)
		}
		return err
	})
	return ids, err
}

// ByToken returns the actor behind an API token, or ErrUnknownCredential.
func (p People) ByToken(ctx context.Context, secret, via string) (Actor, error) {
	return p.authenticate(ctx, kindToken, secret, via)
}

func (p People) authenticate(ctx context.Context, kind, secret, via string) (Actor, error) {
	a := Actor{Via: via}
	if secret == "" {
		return a, ErrUnknownCredential
	}
	err := p.DB.DB.QueryRowContext(ctx, `
		SELECT person_id, NOT write FROM credentials WHERE hash = $1 AND kind = $2 AND revoked_at IS NULL AND expires_at > $3`,
		hashOf(secret), kind, p.DB.Now()).Scan(&a.PersonID, &a.ReadOnly)
	if errors.Is(err, sql.ErrNoRows) {
		return a, ErrUnknownCredential
	}
	return a, err
}
