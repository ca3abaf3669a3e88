-- How many tasks there are of each sort, so that a list's total need not count a million of them.
-- `creator_id` is -1 where a task has a client, and `assignee_id` where it has no assignee.
CREATE TABLE counts (
    has_client BIGINT NOT NULL,
    creator_id BIGINT NOT NULL,
    assignee_id BIGINT NOT NULL,
    archived BIGINT NOT NULL,
    status BIGINT NOT NULL,
    priority BIGINT NOT NULL,
    tasks BIGINT NOT NULL,
    PRIMARY KEY (has_client, creator_id, assignee_id, archived, status, priority)
)
-- sqlite: WITHOUT ROWID
;
INSERT INTO counts
SELECT CASE WHEN client_id IS NULL THEN 0 ELSE 1 END, CASE WHEN client_id IS NULL THEN creator_id ELSE -1 END,
    coalesce(assignee_id, -1), archived, status, priority, count(*)
FROM tasks GROUP BY 1, 2, 3, 4, 5, 6;

-- Most of a firm's tasks are done. These are the others, with all that is asked about them.
CREATE INDEX tasks_by_urgency ON tasks (due_date, priority DESC, id, client_id, assignee_id, creator_id, status, archived)
WHERE archived = 0 AND status <> 3;

-- On Postgres this check costs as much as the row, and no task is ever deleted.
-- postgres: ALTER TABLE history DROP CONSTRAINT history_task_id_fkey;

-- An older process that is still running would not keep the counts. Under this name, its changes fail.
ALTER TABLE history RENAME TO task_history;
