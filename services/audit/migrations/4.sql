-- A column with few values needs no block in front: an append touches one page for each value.
DROP INDEX events_by_actor;
DROP INDEX events_by_action;
DROP INDEX events_by_outcome;
CREATE INDEX events_by_actor ON events (actor_id, seq);
CREATE INDEX events_by_action ON events (action, seq);
CREATE INDEX events_by_record_type ON events (record_type, seq);
CREATE INDEX failures_by_outcome ON events (outcome, seq) WHERE outcome <> 1;
-- Expressions, so that a search can ask for exactly these.
CREATE INDEX events_by_actors_action ON events ((actor_id * 1), (action || ''), seq);
CREATE INDEX failures_by_actor ON events ((actor_id + 0), seq) WHERE outcome <> 1;

-- Eight blocks at a time, so that a search of ten million events takes fewer than 80 seeks.
DROP INDEX events_by_record;
DROP INDEX events_by_client;
CREATE INDEX events_by_record ON events ((block / 8), record_id, seq) WHERE record_id IS NOT NULL;
CREATE INDEX events_by_client ON events ((block / 8), client_id, seq) WHERE client_id IS NOT NULL;
