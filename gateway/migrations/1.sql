-- What each upstream last said that it offers, as JSON. `source` is a hash of its address.
CREATE TABLE upstream_schemas (
    name TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    snapshot TEXT NOT NULL
);
