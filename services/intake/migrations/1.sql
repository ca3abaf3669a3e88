CREATE TABLE documents (
    id BIGSERIAL PRIMARY KEY,
    status BIGINT NOT NULL,
    -- Set only while it is filed.
    client_id BIGINT,
    -- The client that it was said to be for, and the one for whom it passes the filing rule.
    stated_id BIGINT,
    likely_id BIGINT,
    -- The clients that it may well belong to, with commas.
    suspects TEXT NOT NULL,
    case_id BIGINT,
    uploader_id BIGINT NOT NULL,
    is_held BIGINT NOT NULL,
    needs_person BIGINT NOT NULL,
    doc_type BIGINT NOT NULL,
    tax_year BIGINT,
    page_count BIGINT NOT NULL,
    size BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    -- Until when a process is reading it.
    claimed_until BIGINT NOT NULL DEFAULT 0,
    sha256 TEXT NOT NULL,
    blob TEXT NOT NULL,
    fingerprint TEXT,
    filename TEXT NOT NULL,
    reason TEXT,
    -- What could not be read, or is amiss.
    remark TEXT,
    -- JSON: what was read, and what people changed in that.
    extraction TEXT NOT NULL,
    corrections TEXT NOT NULL
);
CREATE INDEX documents_by_status ON documents (status, id);
CREATE INDEX documents_by_client ON documents (client_id, id);
CREATE INDEX documents_by_case ON documents (case_id, id) WHERE case_id IS NOT NULL;
CREATE INDEX documents_by_bytes ON documents (sha256);
CREATE INDEX documents_by_fingerprint ON documents (fingerprint) WHERE fingerprint IS NOT NULL;

CREATE TABLE pages (
    document_id BIGINT NOT NULL REFERENCES documents (id) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (document_id, number)
);

-- The name on a document that a person filed, which from then on means that client.
CREATE TABLE learnt_aliases (
    id BIGSERIAL PRIMARY KEY,
    document_id BIGINT NOT NULL UNIQUE REFERENCES documents (id) ON DELETE CASCADE,
    client_id BIGINT NOT NULL,
    name TEXT NOT NULL
);

-- Bytes of deleted documents that are still to be removed.
CREATE TABLE doomed_blobs (
    blob TEXT PRIMARY KEY
);

-- Notes and open items.
CREATE TABLE items (
    id BIGSERIAL PRIMARY KEY,
    client_id BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    status BIGINT,
    tax_year BIGINT,
    due_date TEXT,
    doc_type BIGINT,
    document_id BIGINT REFERENCES documents (id),
    author TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX items_by_client ON items (client_id, kind, id);
CREATE INDEX items_by_status ON items (status, id);
CREATE INDEX items_by_document ON items (document_id) WHERE document_id IS NOT NULL;
