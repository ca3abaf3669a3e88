CREATE INDEX events_by_action ON events (block, action, seq);
CREATE INDEX events_by_outcome ON events (block, outcome, seq) WHERE outcome <> 1;

-- Counts of firm events, for charts. `outcome` is counted by the quarter of an hour, which fits every
-- time zone, and also tells a search where in the log a time is. `action` and `actor` go by UTC day.
CREATE TABLE activity (
    dimension TEXT NOT NULL,
    period BIGINT NOT NULL,
    name TEXT NOT NULL,
    events BIGINT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    PRIMARY KEY (dimension, period, name)
);
INSERT INTO activity
SELECT 'outcome', began_at / 900000000, CAST(outcome AS TEXT), sum(1 - provisional), min(seq), max(seq) FROM events GROUP BY 2, 3;
INSERT INTO activity
SELECT 'action', began_at / 86400000000, action, sum(1 - provisional), min(seq), max(seq) FROM events GROUP BY 2, 3;
INSERT INTO activity
SELECT 'actor', began_at / 86400000000, CAST(coalesce(actor_id, -1) AS TEXT), sum(1 - provisional), min(seq), max(seq) FROM events GROUP BY 2, 3;
