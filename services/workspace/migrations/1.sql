-- Content that a tool replaced or deleted.
CREATE TABLE kept (
    id BIGSERIAL PRIMARY KEY,
    root TEXT NOT NULL,
    path TEXT NOT NULL,
    version TEXT NOT NULL,
    origin BIGINT NOT NULL,
    kept_at BIGINT NOT NULL,
    kept_by TEXT NOT NULL,
    size BIGINT NOT NULL,
    mode BIGINT,
    content BYTEA NOT NULL
);
CREATE UNIQUE INDEX kept_by_path ON kept (root, path, version);
CREATE INDEX kept_by_age ON kept (root, id, size);
