CREATE TABLE users (
    id BIGSERIAL PRIMARY KEY,
    email TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    folded TEXT NOT NULL,
    role BIGINT NOT NULL,
    service_account BIGINT NOT NULL,
    active BIGINT NOT NULL DEFAULT 1,
    is_owner BIGINT NOT NULL DEFAULT 0,
    successor_id BIGINT REFERENCES users (id),
    -- Rises past every other user's when this one's rights change.
    revision BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);
CREATE INDEX users_by_revision ON users (revision);

CREATE TABLE tokens (
    id BIGSERIAL PRIMARY KEY,
    user_id BIGINT NOT NULL REFERENCES users (id),
    hash BYTEA NOT NULL UNIQUE,
    label TEXT NOT NULL,
    toolsets TEXT NOT NULL,
    read_only BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX tokens_by_user ON tokens (user_id);

CREATE TABLE clients (
    id BIGSERIAL PRIMARY KEY,
    name TEXT NOT NULL,
    tax_id TEXT NOT NULL,
    address TEXT NOT NULL,
    -- One on each line.
    accounts TEXT NOT NULL,
    contacts TEXT NOT NULL,
    archived BIGINT NOT NULL DEFAULT 0,
    -- Rises past every other client's when this one changes.
    revision BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX clients_by_revision ON clients (revision);

-- A client's name, at position 0, and aliases.
CREATE TABLE client_names (
    client_id BIGINT NOT NULL REFERENCES clients (id),
    position BIGINT NOT NULL,
    name TEXT NOT NULL,
    plain TEXT NOT NULL,
    PRIMARY KEY (client_id, position)
);
CREATE INDEX client_names_by_plain ON client_names (plain);

CREATE TABLE teams (
    client_id BIGINT NOT NULL REFERENCES clients (id),
    user_id BIGINT NOT NULL REFERENCES users (id),
    PRIMARY KEY (client_id, user_id)
);
CREATE INDEX teams_by_user ON teams (user_id);
