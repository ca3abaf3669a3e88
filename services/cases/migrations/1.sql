-- A project's client never changes, so its cases and files carry a copy for the access check.
CREATE TABLE projects (
    id BIGSERIAL PRIMARY KEY,
    client_id BIGINT,
    name TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    description TEXT NOT NULL
);
CREATE INDEX projects_by_client ON projects (client_id, id);

CREATE TABLE cases (
    id BIGSERIAL PRIMARY KEY,
    project_id BIGINT NOT NULL REFERENCES projects (id),
    client_id BIGINT,
    status BIGINT NOT NULL,
    version BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    title TEXT NOT NULL,
    folded TEXT NOT NULL,
    description TEXT NOT NULL
);
CREATE INDEX cases_by_project ON cases (project_id, id);
CREATE INDEX cases_by_client ON cases (client_id, id);

CREATE TABLE files (
    id BIGSERIAL PRIMARY KEY,
    case_id BIGINT NOT NULL REFERENCES cases (id),
    client_id BIGINT,
    filename TEXT NOT NULL,
    file_size BIGINT NOT NULL,
    uploaded_at BIGINT NOT NULL
);
CREATE INDEX files_by_case ON files (case_id, id);
CREATE INDEX files_by_time ON files (uploaded_at);
