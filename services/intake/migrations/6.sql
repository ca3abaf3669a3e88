-- The reading queue: documents with status 1, and documents whose refresh a user has requested.
ALTER TABLE documents ADD COLUMN read_lane BIGINT NOT NULL DEFAULT 0;
ALTER TABLE documents ADD COLUMN read_attempts BIGINT NOT NULL DEFAULT 0;
ALTER TABLE documents ADD COLUMN refresh_user_id BIGINT;
-- Why the last refresh was discarded.
ALTER TABLE documents ADD COLUMN refresh_error TEXT;
CREATE INDEX documents_to_read ON documents (read_lane, (coalesce(refresh_user_id, uploader_id)), id)
WHERE status = 1 OR refresh_user_id IS NOT NULL;

-- Originals whose document may not have been committed. The sweeper deletes those that have none.
CREATE TABLE pending_blobs (
    blob TEXT PRIMARY KEY,
    sha256 TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
