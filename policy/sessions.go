package policy

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"deputy/internal/incident"
	"deputy/internal/store"
)

const (
	// LinkLife is how long a sign-in link can be used, once.
	LinkLife = 10 * time.Minute
	// SessionLife is how long a console session lasts.
	SessionLife = 12 * time.Hour

	audience = "deputy console"
)

var errSpentLink = incident.Forbidden("This sign-in link is wrong, was already used or has expired. Ask for a new one.")

func signingKey(ctx context.Context, tx *store.Tx) (key []byte, err error) {
	if _, err := tx.ExecContext(ctx, `INSERT INTO signing_key (key) VALUES ($1) ON CONFLICT DO NOTHING`, rand.Text()+rand.Text()); err != nil {
		return nil, err
	}
	err = tx.GetContext(ctx, &key, `SELECT key FROM signing_key`)
	return key, err
}

// Invite returns the signed code of a sign-in link: the actor's own or, for the operator, the named person's.
func (p People) Invite(ctx context.Context, a Actor, name string) (code string, err error) {
	err = Act(ctx, p.DB, a, 0, "get a sign-in link", func(tx *store.Tx, by Person) (err error) {
		guest := by
		if by.operator {
			if guest, err = Find(ctx, tx, name); err != nil {
				return err
			} else if !guest.Member() {
				return incident.Invalid("%s has no role. Give one with `deputy roles grant`.", guest.Name)
			}
		} else if !by.Member() {
			return Refuse(ctx, tx, "You have no role in Deputy.")
		}
		key, err := signingKey(ctx, tx)
		if err != nil {
			return err
		}
		// The id is stored as a hash, so a copy of the database, key and all, makes no working link.
		var link Token
		id, err := issue(ctx, tx, kindLink, guest.ID, &link, LinkLife)
		if err != nil {
			return err
		}
		recordAccess(tx, by, "got a sign-in link for %s (%s)", guest.Name, a.Channel())
		code, err = jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{ID: id, Subject: strconv.FormatInt(guest.ID, 10),
			Audience: jwt.ClaimStrings{audience}, ExpiresAt: jwt.NewNumericDate(link.ExpiresAt)}).SignedString(key)
		return err
	})
	return code, err
}

// guestOf checks a link's code and locks its row.
func guestOf(ctx context.Context, tx *store.Tx, code string) (guest Person, link int64, err error) {
	key, err := signingKey(ctx, tx)
	if err != nil {
		return guest, 0, err
	}
	var claims jwt.RegisteredClaims
	_, err = jwt.ParseWithClaims(code, &claims, func(*jwt.Token) (any, error) { return key, nil }, jwt.WithValidMethods([]string{"HS256"}),
		jwt.WithAudience(audience), jwt.WithExpirationRequired(), jwt.WithTimeFunc(func() time.Time { return tx.Now }))
	if err != nil {
		return guest, 0, errSpentLink
	}
	err = tx.QueryRowContext(ctx, `SELECT id, person_id FROM credentials WHERE hash = $1 AND kind = $2 AND revoked_at IS NULL FOR UPDATE`,
		hashOf(claims.ID), kindLink).Scan(&link, &guest.ID)
	if errors.Is(err, sql.ErrNoRows) {
		return guest, 0, errSpentLink
	} else if err != nil {
		return guest, 0, err
	}
	guest, err = Identify(ctx, tx, Actor{PersonID: guest.ID})
	return guest, link, err
}

// Guest says whom a link would sign in, and leaves it unused.
func (p People) Guest(ctx context.Context, code string) (guest Person, err error) {
	err = p.DB.Tx(ctx, func(tx *store.Tx) error {
		guest, _, err = guestOf(ctx, tx, code)
		return err
	})
	return guest, err
}

// SignIn spends a link and returns the secret of a new session.
func (p People) SignIn(ctx context.Context, code string) (session string, err error) {
	err = p.DB.Tx(ctx, func(tx *store.Tx) error {
		guest, link, err := guestOf(ctx, tx, code)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM credentials WHERE id = $1 OR person_id = $2 AND kind <> $3 AND expires_at < $4`,
			link, guest.ID, kindToken, tx.Now); err != nil {
			return err
		}
		recordAccess(tx, guest, "signed in to the console")
		session, err = issue(ctx, tx, kindSession, guest.ID, &Token{Write: true}, SessionLife)
		return err
	})
	return session, err
}

// BySession returns the actor behind a console session, or ErrUnknownCredential.
func (p People) BySession(ctx context.Context, secret string) (Actor, error) {
	return p.authenticate(ctx, kindSession, secret, "console")
}

// SignOut ends one of the actor's sessions.
func (p People) SignOut(ctx context.Context, a Actor, session string) error {
	return Act(ctx, p.DB, a, 0, "sign out", func(tx *store.Tx, by Person) error {
		recordAccess(tx, by, "signed out of the console")
		_, err := tx.ExecContext(ctx, `DELETE FROM credentials WHERE hash = $1 AND person_id = $2 AND kind = $3`, hashOf(session), by.ID, kindSession)
		return err
	})
}
