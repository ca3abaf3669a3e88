-- What became of each document that was not held, for the firm's own accuracy figures.
CREATE TABLE arrivals (
    document_id BIGINT PRIMARY KEY REFERENCES documents (id) ON DELETE CASCADE,
    was_stated BIGINT NOT NULL,
    was_filed BIGINT NOT NULL,
    was_moved BIGINT NOT NULL DEFAULT 0,
    was_corrected BIGINT NOT NULL DEFAULT 0
);

-- The latest report of `chancery eval`, encoded.
CREATE TABLE accuracy_report (
    report BYTEA NOT NULL
);
