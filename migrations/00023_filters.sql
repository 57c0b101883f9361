-- +goose Up

-- Without these, a list that is filtered by a rare value reads the whole history.
CREATE INDEX ON incidents (env, id);
CREATE INDEX ON incidents (kind, id);
CREATE INDEX ON incidents (severity, id);
CREATE INDEX ON lessons (env, id);
CREATE INDEX ON lessons (service, id);

-- Spares the statistics from parsing a thousand diagnoses.
ALTER TABLE looks ADD names_service boolean GENERATED ALWAYS AS (diagnosis->>'service' <> '') STORED;
