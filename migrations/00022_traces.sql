-- +goose Up

-- The W3C traceparent of whatever asked for the job. It is empty while tracing is off.
ALTER TABLE work ADD trace text NOT NULL DEFAULT '';
