-- +goose Up

-- One row for each piece of work that is wanted or running.
CREATE TABLE work (
    kind          text NOT NULL,
    subject       text NOT NULL,
    priority      smallint NOT NULL,
    due_at        timestamptz, -- on Deputy's clock; null while it runs and nobody wants it again
    dispatched_at timestamptz, -- on the database's clock, as is the lease
    lease_until   timestamptz,
    fence         bigint NOT NULL DEFAULT 0,
    attempts      integer NOT NULL DEFAULT 0,
    PRIMARY KEY (kind, subject)
) WITH (fillfactor = 50);
CREATE SEQUENCE work_fence;

CREATE TABLE events (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL, -- 0 for an event about no incident
    at          timestamptz NOT NULL,
    kind        text NOT NULL,
    actor       text NOT NULL,
    text        text NOT NULL,
    data        json NOT NULL
);
CREATE INDEX ON events (incident_id, id);

-- +goose StatementBegin
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'this row of % may not change', TG_TABLE_NAME;
END $$;
-- +goose StatementEnd
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events EXECUTE FUNCTION refuse_change();
