-- The assignee after the change, or -1 for none. NULL in older rows, where `new_values` has their e-mail address.
ALTER TABLE task_history ADD COLUMN assignee_id BIGINT;

-- Tasks that were unassigned because the successor of `user_id` does not see their client.
CREATE TABLE pending_handovers (
    task_id BIGINT PRIMARY KEY,
    user_id BIGINT NOT NULL
);
CREATE INDEX pending_handovers_by_user ON pending_handovers (user_id);

-- The last applied move of each case, and the client that it gave the case.
CREATE TABLE moved_cases (
    case_id BIGINT PRIMARY KEY,
    move_id BIGINT NOT NULL UNIQUE,
    client_id BIGINT
);
