-- +goose Up
CREATE TABLE proposals (
    id            text PRIMARY KEY,
    serial        bigint GENERATED ALWAYS AS IDENTITY,
    incident_id   bigint NOT NULL REFERENCES incidents,
    public        boolean NOT NULL, -- a message, which runs beside the fix
    terms         json NOT NULL,
    requested_by  bigint NOT NULL,  -- 0 for Deputy
    created_at    timestamptz NOT NULL,
    expires_at    timestamptz NOT NULL,
    state         text NOT NULL,
    state_at      timestamptz NOT NULL,
    detail        text NOT NULL DEFAULT '',
    reminders     integer NOT NULL DEFAULT 0,
    health        smallint NOT NULL DEFAULT 0, -- the latest reading, when it began, and when it was taken
    health_since  timestamptz NOT NULL DEFAULT 'epoch',
    read_at       timestamptz NOT NULL DEFAULT 'epoch'
);
CREATE INDEX ON proposals (incident_id);
CREATE UNIQUE INDEX proposals_live ON proposals (incident_id, public)
    WHERE state IN ('pending', 'approved', 'running', 'verifying', 'undoing');
CREATE TRIGGER fixed_terms BEFORE UPDATE OF id, incident_id, terms, requested_by, expires_at ON proposals
    EXECUTE FUNCTION refuse_change();

CREATE TABLE decisions (
    proposal_id text NOT NULL REFERENCES proposals,
    person_id   bigint NOT NULL REFERENCES people,
    approve     boolean NOT NULL,
    via         text NOT NULL,
    at          timestamptz NOT NULL,
    PRIMARY KEY (proposal_id, person_id)
);

-- The row is committed before the write is sent. Its key is what makes "once" hold.
CREATE TABLE actions (
    proposal_id text NOT NULL REFERENCES proposals,
    undo        boolean NOT NULL,
    position    integer NOT NULL,
    operation   text NOT NULL UNIQUE,
    state       text NOT NULL,
    detail      text NOT NULL DEFAULT '',
    ref         text NOT NULL DEFAULT '',
    started_at  timestamptz NOT NULL,
    PRIMARY KEY (proposal_id, undo, position)
);

-- The latest change to each service. It is held while its proposal is live, and then cools down.
CREATE TABLE targets (
    env         text NOT NULL,
    service     text NOT NULL,
    proposal_id text NOT NULL REFERENCES proposals,
    PRIMARY KEY (env, service)
);
