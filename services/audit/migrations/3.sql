-- The Merkle tree. A tile holds up to 256 hashes: of events on level 0, and of full tiles above that.
CREATE TABLE tiles (
    level BIGINT NOT NULL,
    position BIGINT NOT NULL,
    hashes BYTEA NOT NULL,
    PRIMARY KEY (level, position)
);

-- The last signed checkpoint under each origin that the log has had. The last row is the current one.
CREATE TABLE checkpoints (
    id BIGSERIAL PRIMARY KEY,
    note TEXT NOT NULL
);

-- sqlite: CREATE TRIGGER events_are_not_updated BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- sqlite: CREATE TRIGGER events_are_not_deleted BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- sqlite: CREATE TRIGGER events_are_not_replaced BEFORE INSERT ON events WHEN NEW.seq <= (SELECT max(seq) FROM events) BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- postgres: CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'the audit log is append-only'; END $$;
-- postgres: CREATE TRIGGER events_are_final BEFORE UPDATE OR DELETE OR TRUNCATE ON events EXECUTE FUNCTION refuse_change();
