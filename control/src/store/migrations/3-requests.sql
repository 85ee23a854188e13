ALTER TABLE policies ADD COLUMN manager TEXT NOT NULL DEFAULT 'operator';
ALTER TABLE policies ADD COLUMN earlier_bytes INTEGER NOT NULL DEFAULT 0;

CREATE TABLE requests (
    sequence    INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    source      TEXT NOT NULL,
    target      TEXT NOT NULL,
    protocol    TEXT NOT NULL,
    port        INTEGER NOT NULL,
    ttl_seconds INTEGER NOT NULL,
    reason      TEXT NOT NULL,
    local_user  TEXT NOT NULL,
    lease       INTEGER NOT NULL,
    state       TEXT NOT NULL,
    note        TEXT,
    created_at  INTEGER NOT NULL,
    ends_at     INTEGER NOT NULL,
    decided_by  TEXT,
    renewed_at  INTEGER NOT NULL,
    open        INTEGER GENERATED ALWAYS AS (state IN ('pending', 'approved')) STORED
) STRICT;

CREATE INDEX requests_open ON requests (source, target, protocol, port) WHERE open;
CREATE INDEX requests_from ON requests (source, created_at);
CREATE INDEX requests_finished ON requests (ends_at) WHERE NOT open;

CREATE TABLE grants (
    id           TEXT PRIMARY KEY,
    source       TEXT NOT NULL,
    target       TEXT NOT NULL,
    protocol     TEXT NOT NULL,
    port         INTEGER NOT NULL,
    max_seconds  INTEGER NOT NULL,
    local_group  TEXT,
    reason       TEXT NOT NULL,
    created_by   TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    suspended_by TEXT,
    -- A removed grant keeps its row for a while, so that removing it again is no error.
    removed_at   INTEGER
) STRICT, WITHOUT ROWID;

CREATE UNIQUE INDEX grants_key ON grants (source, target, protocol, port) WHERE removed_at IS NULL;
