-- +goose Up

-- Deliveries that were acknowledged and are not yet correlated.
CREATE TABLE inbox (
    id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    state text NOT NULL, -- ready, details (waits for PagerDuty) or parked
    body  bytea NOT NULL  -- JSON values, one a delivery
);
ALTER TABLE inbox ALTER body SET STORAGE EXTERNAL; -- it is read once, so compressing would only delay the answer

CREATE TABLE incidents (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    env         text NOT NULL,
    kind        text NOT NULL,
    title       text NOT NULL,
    text        text NOT NULL,
    services    text[] NOT NULL,
    severity    text NOT NULL,
    state       text NOT NULL,
    outcome     text NOT NULL DEFAULT '',
    reason      text NOT NULL DEFAULT '',
    lead        text NOT NULL DEFAULT '',
    drill       boolean NOT NULL DEFAULT false,
    merged_into bigint NOT NULL DEFAULT 0,
    paged_to    bigint NOT NULL DEFAULT 0, -- the last event that PagerDuty was told of
    version     bigint NOT NULL DEFAULT 1,
    started_at  timestamptz NOT NULL,
    opened_at   timestamptz NOT NULL,
    alerted_at  timestamptz NOT NULL,
    resolved_at timestamptz
);
CREATE INDEX incidents_open ON incidents (id) WHERE state <> 'resolved';
CREATE INDEX ON incidents (resolved_at);

-- The latest episode of each alert in each incident.
CREATE TABLE alerts (
    key         text NOT NULL,
    incident_id bigint NOT NULL, -- 0 for one that opened nothing
    name        text NOT NULL,
    service     text NOT NULL,
    firing      boolean NOT NULL,
    starts_at   timestamptz NOT NULL,
    ends_at     timestamptz NOT NULL,
    seen_at     timestamptz NOT NULL,
    body        json NOT NULL,
    PRIMARY KEY (key, incident_id)
);
CREATE INDEX ON alerts (incident_id);

CREATE TABLE mutes (
    env     text NOT NULL,
    name    text NOT NULL,
    service text NOT NULL,
    until   timestamptz NOT NULL,
    PRIMARY KEY (env, name, service)
);

CREATE TABLE changes (
    env     text NOT NULL,
    service text NOT NULL,
    id      text NOT NULL,
    at      timestamptz NOT NULL,
    body    json NOT NULL,
    PRIMARY KEY (env, service, id)
);
CREATE INDEX ON changes (env, at);

CREATE TABLE evidence (
    incident_id bigint NOT NULL REFERENCES incidents,
    id          integer NOT NULL,
    body        json NOT NULL,
    PRIMARY KEY (incident_id, id)
);

-- A look is one sweep and the diagnosis drawn from it.
CREATE TABLE looks (
    incident_id bigint NOT NULL REFERENCES incidents,
    number      integer NOT NULL,
    at          timestamptz NOT NULL,
    facts       json NOT NULL,
    diagnosis   json NOT NULL,
    revising    boolean NOT NULL,
    feedback    text NOT NULL DEFAULT '',
    observation bytea,
    PRIMARY KEY (incident_id, number)
);

CREATE TABLE model_calls (
    incident_id   bigint NOT NULL REFERENCES incidents,
    at            timestamptz NOT NULL,
    input_tokens  integer NOT NULL,
    output_tokens integer NOT NULL,
    cost          double precision NOT NULL
);
CREATE INDEX ON model_calls (incident_id);
CREATE INDEX ON model_calls (at);
