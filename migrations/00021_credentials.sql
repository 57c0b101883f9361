-- +goose Up

-- API tokens, console sessions and sign-in links. Only a hash of each secret is kept.
CREATE TABLE credentials (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    person_id  bigint NOT NULL REFERENCES people,
    kind       text NOT NULL,
    hash       bytea NOT NULL UNIQUE,
    write      boolean NOT NULL,
    label      text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    revoked_at timestamptz
);
CREATE INDEX ON credentials (person_id);

-- Signs sign-in links. It is here so that every replica has the same one.
CREATE TABLE signing_key (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    key text NOT NULL
);
