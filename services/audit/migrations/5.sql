-- An event's clients other than `events.client_id`. Most events have none, and cost no row here.
CREATE TABLE event_clients (
    event_seq BIGINT NOT NULL,
    listed_client_id BIGINT NOT NULL,
    PRIMARY KEY (event_seq, listed_client_id)
);
-- Partitioned by runs of 131,072 events, like `events_by_client`.
CREATE INDEX event_clients_by_client ON event_clients ((event_seq / 131072), listed_client_id, event_seq);

-- sqlite: CREATE TRIGGER event_clients_are_not_updated BEFORE UPDATE ON event_clients BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- sqlite: CREATE TRIGGER event_clients_are_not_deleted BEFORE DELETE ON event_clients BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- postgres: CREATE TRIGGER event_clients_are_final BEFORE UPDATE OR DELETE OR TRUNCATE ON event_clients EXECUTE FUNCTION refuse_change();
