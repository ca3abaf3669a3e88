-- `entry` is the event, byte for byte as its service encoded it. The other columns are for finding it.
CREATE TABLE events (
    seq BIGINT PRIMARY KEY,
    block BIGINT NOT NULL,
    call_id BYTEA NOT NULL,
    provisional BIGINT NOT NULL,
    began_at BIGINT NOT NULL,
    actor_id BIGINT,
    action TEXT NOT NULL,
    outcome BIGINT NOT NULL,
    concealed BIGINT NOT NULL,
    record_type TEXT NOT NULL,
    record_id BIGINT,
    client_id BIGINT,
    entry BYTEA NOT NULL
);
CREATE UNIQUE INDEX events_by_call ON events (call_id, provisional);

-- A block is a run of consecutive events. With it in front, an append touches only the last few
-- pages of each index however long the log is, and a search takes one seek for each block.
CREATE INDEX events_by_actor ON events (block, actor_id, seq);
CREATE INDEX events_by_record ON events (block, record_id, seq) WHERE record_id IS NOT NULL;
CREATE INDEX events_by_client ON events (block, client_id, seq) WHERE client_id IS NOT NULL;
