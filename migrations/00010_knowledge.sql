-- +goose Up
CREATE TABLE runbooks (
    id       integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name     text NOT NULL UNIQUE,
    title    text NOT NULL,
    keys     text[] NOT NULL,  -- the alert names and links that select it
    checks   json,
    digest   text NOT NULL,
    synced   boolean NOT NULL, -- it came from the configured folder, and goes when its file does
    added_by text NOT NULL,
    added_at timestamptz NOT NULL
);
CREATE INDEX ON runbooks USING gin (keys) WITH (fastupdate = off);
CREATE INDEX runbooks_checked ON runbooks (name) WHERE checks IS NOT NULL;

CREATE TABLE runbook_sections (
    runbook_id integer NOT NULL REFERENCES runbooks ON DELETE CASCADE,
    position   integer NOT NULL,
    heading    text NOT NULL,
    text       text NOT NULL,
    stems      text[] NOT NULL,
    PRIMARY KEY (runbook_id, position)
);

-- Postgres's own ranking knows no word's rarity, so the index keeps each stem's weight in each runbook.
CREATE TABLE runbook_terms (
    term       text COLLATE "C" NOT NULL,
    runbook_id integer NOT NULL,
    weight     real NOT NULL,
    share      real NOT NULL -- of the title
);
CREATE INDEX ON runbook_terms (term) INCLUDE (runbook_id, weight, share);
CREATE INDEX ON runbook_terms (runbook_id);

-- A plain array, cast when it is searched, keeps the schema the same with and without pgvector.
CREATE TABLE runbook_vectors (
    runbook_id integer NOT NULL,
    position   integer NOT NULL,
    model      text NOT NULL,
    embedding  real[] NOT NULL,
    PRIMARY KEY (runbook_id, position),
    FOREIGN KEY (runbook_id, position) REFERENCES runbook_sections ON DELETE CASCADE
);

CREATE TABLE lessons (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    env          text NOT NULL,
    incident_id  bigint NOT NULL,  -- 0 for one that a person wrote
    position     integer NOT NULL, -- among its incident's lessons
    service      text NOT NULL,
    trigger      text NOT NULL,
    signs        text[] NOT NULL,  -- sorted; for a person's lesson, the stems of its text
    cause        text NOT NULL,
    action       text NOT NULL,
    fix          text NOT NULL,
    held         boolean NOT NULL,
    correction   text NOT NULL,
    author       text NOT NULL,
    at           timestamptz NOT NULL,
    retracted_by text NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX ON lessons (incident_id, position) WHERE incident_id <> 0;
CREATE INDEX lessons_recent ON lessons (env, service, trigger, id) WHERE incident_id <> 0 AND retracted_by = '';
CREATE INDEX lessons_same ON lessons (env, service, trigger, hash_array(signs), id) WHERE incident_id <> 0 AND retracted_by = '';
CREATE INDEX lessons_written ON lessons (env, service, id) WHERE incident_id = 0 AND retracted_by = '';

-- The help desk's id of each ticket, so that a repeat joins the first.
CREATE TABLE tickets (
    env         text NOT NULL,
    id          text NOT NULL,
    incident_id bigint NOT NULL REFERENCES incidents ON DELETE CASCADE,
    PRIMARY KEY (env, id)
);

-- What an open ticket's lookups need in the clear. Only a lookup's request ever holds it.
CREATE TABLE clear_values (
    incident_id bigint NOT NULL REFERENCES incidents ON DELETE CASCADE,
    placeholder text NOT NULL,
    value       text NOT NULL,
    PRIMARY KEY (incident_id, placeholder)
);

CREATE INDEX ON proposals (state_at);
