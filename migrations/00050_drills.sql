-- +goose Up
CREATE INDEX incidents_drills ON incidents (id) WHERE drill;
