-- +goose Up

-- The row is committed before the post is sent. An empty message_id means "look before posting again".
CREATE TABLE messages (
    incident_id bigint NOT NULL REFERENCES incidents,
    platform    text NOT NULL,
    key         text NOT NULL,
    nonce       text NOT NULL,
    channel     text NOT NULL,
    thread      text NOT NULL,
    message_id  text NOT NULL,
    hash        text NOT NULL,
    gist        text NOT NULL,
    sent_at     timestamptz NOT NULL,
    PRIMARY KEY (incident_id, platform, key)
);
CREATE INDEX ON messages (platform, thread) WHERE key = 'headline';

CREATE TABLE interactions (
    id   text PRIMARY KEY,
    at   timestamptz NOT NULL DEFAULT now(),
    done boolean NOT NULL DEFAULT false
);
