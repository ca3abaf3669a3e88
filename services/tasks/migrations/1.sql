-- Long text comes last, so that filters and counts need not read past it.
CREATE TABLE tasks (
    id BIGSERIAL PRIMARY KEY,
    client_id BIGINT,
    case_id BIGINT,
    creator_id BIGINT NOT NULL,
    assignee_id BIGINT,
    status BIGINT NOT NULL,
    priority BIGINT NOT NULL,
    due_date TEXT,
    archived BIGINT NOT NULL,
    version BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    completed_at BIGINT,
    title TEXT NOT NULL,
    folded TEXT NOT NULL,
    description TEXT NOT NULL
);
-- Holds all that a list filters by, so that counting reads no row.
CREATE INDEX tasks_by_client ON tasks (client_id, id, archived, status, priority, due_date, assignee_id, creator_id);
CREATE INDEX tasks_by_case ON tasks (case_id, id) WHERE case_id IS NOT NULL;
CREATE INDEX tasks_by_assignee ON tasks (assignee_id, id) WHERE assignee_id IS NOT NULL;

CREATE TABLE history (
    task_id BIGINT NOT NULL REFERENCES tasks (id),
    version BIGINT NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    -- The task's client before and after, since a task can move to one with another team.
    old_client_id BIGINT,
    new_client_id BIGINT,
    old_values TEXT NOT NULL,
    new_values TEXT NOT NULL,
    PRIMARY KEY (task_id, version)
);
