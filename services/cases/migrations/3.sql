CREATE TABLE case_history (
    case_id BIGINT NOT NULL REFERENCES cases (id),
    version BIGINT NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    old_client_id BIGINT,
    new_client_id BIGINT,
    old_values TEXT NOT NULL,
    new_values TEXT NOT NULL,
    PRIMARY KEY (case_id, version)
);

-- Changes of a case's client, which the tasks and intake services apply to their own records.
CREATE TABLE case_moves (
    id BIGSERIAL PRIMARY KEY,
    case_id BIGINT NOT NULL REFERENCES cases (id),
    old_client_id BIGINT,
    new_client_id BIGINT,
    actor_id BIGINT NOT NULL
);
CREATE INDEX case_moves_by_case ON case_moves (case_id, id);

-- The last move that each follower reported as applied.
CREATE TABLE follower_cursors (
    follower BIGINT PRIMARY KEY,
    move_id BIGINT NOT NULL
);

-- A row that is not registered exists only as long as its document is in the case.
ALTER TABLE files ADD COLUMN is_registered BIGINT NOT NULL DEFAULT 1;
ALTER TABLE files ADD COLUMN document_id BIGINT;
ALTER TABLE files ADD COLUMN document_client_id BIGINT;
ALTER TABLE files ADD COLUMN uploader_id BIGINT;
ALTER TABLE files ADD COLUMN sha256 TEXT;
CREATE INDEX files_by_document ON files (document_id) WHERE document_id IS NOT NULL;

-- Intake replicas may deliver a document's states out of order.
CREATE TABLE document_revisions (
    document_id BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL
);
