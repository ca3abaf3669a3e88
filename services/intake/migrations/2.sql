-- A row whenever a document that is or was filed changes. Each replica's search index follows it.
CREATE TABLE document_changes (
    id BIGSERIAL PRIMARY KEY,
    document_id BIGINT NOT NULL,
    changed_at BIGINT NOT NULL
);
CREATE INDEX document_changes_by_document ON document_changes (document_id, id);
INSERT INTO document_changes (document_id, changed_at)
SELECT id, received_at FROM documents WHERE client_id IS NOT NULL ORDER BY id;

-- The vectors of a run of passages, for the document as it stood after the change `revision`.
CREATE TABLE embeddings (
    id BIGSERIAL PRIMARY KEY,
    document_id BIGINT NOT NULL REFERENCES documents (id) ON DELETE CASCADE,
    model TEXT NOT NULL,
    revision BIGINT NOT NULL,
    first_page BIGINT NOT NULL,
    first_number BIGINT NOT NULL,
    is_last BIGINT NOT NULL,
    vectors BYTEA NOT NULL,
    UNIQUE (document_id, model, first_page, first_number)
);

-- Which replica embeds, so that no passage is paid for twice.
CREATE TABLE embedder (
    holder TEXT NOT NULL,
    held_until BIGINT NOT NULL
);
INSERT INTO embedder VALUES ('', 0);
