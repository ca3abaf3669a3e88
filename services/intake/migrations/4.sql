-- With all that a list filters by, so that it reads only the rows that it shows.
DROP INDEX documents_by_client;
CREATE INDEX documents_by_client ON documents (client_id, id, status, uploader_id, stated_id, likely_id, doc_type, tax_year);
CREATE INDEX documents_by_type ON documents (doc_type, id);
CREATE INDEX documents_by_year ON documents (tax_year, id);
