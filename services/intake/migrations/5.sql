ALTER TABLE documents ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
-- JSON: the result of the latest match. NULL until every page has been checked.
ALTER TABLE documents ADD COLUMN match_summary TEXT;
-- Identifies the clients and learned aliases that it was matched against.
ALTER TABLE documents ADD COLUMN match_revision TEXT NOT NULL DEFAULT '';
-- The learned alias by which the filing rule filed it.
ALTER TABLE documents ADD COLUMN filed_by_alias TEXT;
-- An earlier document of the same client with the same fingerprint.
ALTER TABLE documents ADD COLUMN duplicate_of BIGINT;
CREATE INDEX documents_by_match_revision ON documents (match_revision) WHERE status IN (2, 3, 5);
CREATE INDEX documents_unchecked ON documents (id) WHERE status = 4 AND match_revision = '';
CREATE INDEX documents_by_alias ON documents (filed_by_alias) WHERE filed_by_alias IS NOT NULL;

UPDATE documents
SET duplicate_of = CAST(replace(replace(remark, 'It may be a duplicate of document ', ''), ', which has the same number, date and total.', '') AS BIGINT),
    remark = NULL,
    needs_person = CASE WHEN reason = 'It needs a person.' THEN 0 ELSE needs_person END
WHERE remark LIKE 'It may be a duplicate of document %, which has the same number, date and total.';

-- The clients of an unfiled document whose pages belong to several.
CREATE TABLE document_clients (
    document_id BIGINT NOT NULL REFERENCES documents (id) ON DELETE CASCADE,
    client_id BIGINT NOT NULL,
    PRIMARY KEY (document_id, client_id)
);

ALTER TABLE items ADD COLUMN version BIGINT NOT NULL DEFAULT 1;

-- Filed documents that may satisfy an open item.
CREATE TABLE item_suggestions (
    item_id BIGINT NOT NULL REFERENCES items (id) ON DELETE CASCADE,
    document_id BIGINT NOT NULL REFERENCES documents (id) ON DELETE CASCADE,
    PRIMARY KEY (item_id, document_id)
);
CREATE INDEX item_suggestions_by_document ON item_suggestions (document_id);
