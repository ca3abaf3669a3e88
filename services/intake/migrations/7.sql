-- Documents that are or were in a case. The cases service has yet to learn the current state of the pending ones.
CREATE TABLE case_documents (
    document_id BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL,
    is_pending BIGINT NOT NULL,
    -- The registered files whose upload links received it, each after a comma.
    file_upload_ids TEXT NOT NULL
);
CREATE INDEX case_documents_pending ON case_documents (document_id) WHERE is_pending = 1;
INSERT INTO case_documents SELECT id, 1, 1, '' FROM documents WHERE case_id IS NOT NULL;

-- The last applied move of each case, and the client that it gave the case.
CREATE TABLE moved_cases (
    case_id BIGINT PRIMARY KEY,
    move_id BIGINT NOT NULL UNIQUE,
    client_id BIGINT
);
