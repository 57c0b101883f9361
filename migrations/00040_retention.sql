-- +goose Up
ALTER TABLE incidents ADD pruned_at timestamptz;
CREATE INDEX incidents_unpruned ON incidents (resolved_at) WHERE resolved_at > coalesce(pruned_at, '-infinity');
