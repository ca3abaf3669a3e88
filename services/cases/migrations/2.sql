CREATE INDEX cases_by_status ON cases (status, id);
CREATE INDEX files_by_client ON files (client_id, id, uploaded_at);
