-- Dashboard logins and connected apps are tokens too, so that they are listed, narrowed and revoked alike.
ALTER TABLE tokens ADD COLUMN kind BIGINT NOT NULL DEFAULT 1;
-- How often an app's refresh token has been replaced.
ALTER TABLE tokens ADD COLUMN generation BIGINT NOT NULL DEFAULT 0;

CREATE TABLE passwords (
    user_id BIGINT PRIMARY KEY REFERENCES users (id),
    hash TEXT NOT NULL
);

-- Links that work once.
CREATE TABLE invitations (
    hash BYTEA PRIMARY KEY,
    user_id BIGINT NOT NULL REFERENCES users (id),
    sets_password BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- Tries since the last success, by address. Unknown addresses count too, so that they look no different.
CREATE TABLE attempts (
    email TEXT PRIMARY KEY,
    tries BIGINT NOT NULL,
    last_at BIGINT NOT NULL
);
CREATE INDEX attempts_by_age ON attempts (last_at);
