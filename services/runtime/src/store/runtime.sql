CREATE TABLE outbox (
    id BIGSERIAL PRIMARY KEY,
    entries BYTEA NOT NULL
);

-- First results of writes that came with a request_id.
CREATE TABLE replies (
    request BYTEA PRIMARY KEY,
    arguments BYTEA NOT NULL,
    record_id BIGINT,
    client_id BIGINT,
    created_at BIGINT NOT NULL,
    reply BYTEA NOT NULL
);
CREATE INDEX replies_by_age ON replies (created_at);

-- Changes outside the store that have begun, with the event and the result that each will have if it is made.
CREATE TABLE intents (
    id BIGSERIAL PRIMARY KEY,
    scope TEXT NOT NULL,
    evidence BYTEA NOT NULL,
    entry BYTEA NOT NULL,
    request BYTEA NOT NULL,
    arguments BYTEA NOT NULL,
    client_id BIGINT,
    reply BYTEA NOT NULL
);
