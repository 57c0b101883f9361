-- +goose Up

-- Each writer leaves its events' digests here, and the sealer moves them to the chain.
-- Ids commit out of order, so "every id past the last one sealed" would miss some.
CREATE TABLE unsealed (
    event_id bigint PRIMARY KEY,
    digest   bytea NOT NULL
);

-- hash = sha256(the previous link's hash || the event's digest)
CREATE TABLE chain (
    position bigint PRIMARY KEY,
    event_id bigint NOT NULL,
    hash     bytea NOT NULL
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON chain EXECUTE FUNCTION refuse_change();

CREATE INDEX ON events (kind, id);
CREATE INDEX ON events (lower(actor), id) WHERE actor <> '';
CREATE INDEX ON incidents USING gin (services);
