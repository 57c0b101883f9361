-- +goose Up
CREATE TABLE people (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL
);
CREATE UNIQUE INDEX ON people (lower(name));

CREATE TABLE identities (
    platform  text NOT NULL,
    workspace text NOT NULL,
    user_id   text NOT NULL,
    person_id bigint NOT NULL REFERENCES people,
    PRIMARY KEY (platform, workspace, user_id)
);
CREATE INDEX ON identities (person_id);

CREATE TABLE roles (
    person_id bigint NOT NULL REFERENCES people,
    role      text NOT NULL,
    env       text NOT NULL, -- empty means all, as does an empty service
    service   text NOT NULL,
    PRIMARY KEY (person_id, role, env, service)
);

CREATE TABLE freezes (
    env    text PRIMARY KEY, -- empty means all
    actor  text NOT NULL,
    reason text NOT NULL
);
