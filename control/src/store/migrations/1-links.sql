-- Times are milliseconds since 1970.

CREATE TABLE nodes (
    id         TEXT PRIMARY KEY,
    -- A removed node keeps its row, without an address, so that removing it again is no error.
    state      TEXT NOT NULL CHECK (state IN ('reserved', 'active', 'removing', 'removed')),
    address    TEXT UNIQUE,
    public_key TEXT UNIQUE,
    created_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE policies (
    sequence    INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    source      TEXT NOT NULL,
    target      TEXT NOT NULL,
    protocol    TEXT NOT NULL,
    port        INTEGER NOT NULL,
    version     INTEGER NOT NULL,
    -- Stored, not derived, so that deleting the newest version never revives an older one.
    effective   INTEGER NOT NULL,
    desired     TEXT NOT NULL,
    actual      TEXT NOT NULL,
    ttl_seconds INTEGER NOT NULL,
    reason      TEXT NOT NULL,
    created_by  TEXT NOT NULL,
    disabled_by TEXT,
    created_at  INTEGER NOT NULL,
    expires_at  INTEGER,
    updated_at  INTEGER NOT NULL,
    last_error  TEXT,
    -- Active or drifted: what a pass reads, however long the history.
    open        INTEGER GENERATED ALWAYS AS
                    (effective AND (desired = 'Active' OR actual <> 'Disabled')) STORED
) STRICT;

CREATE UNIQUE INDEX policies_effective ON policies (source, target, protocol, port) WHERE effective;
CREATE INDEX policies_key ON policies (source, target, protocol, port, version);
CREATE INDEX policies_open ON policies (sequence) WHERE open;
CREATE INDEX policies_deadline ON policies (expires_at) WHERE desired = 'Active';
CREATE INDEX policies_finished ON policies (updated_at) WHERE NOT open;

CREATE TABLE events (
    sequence    INTEGER PRIMARY KEY AUTOINCREMENT,
    type        TEXT NOT NULL,
    subject     TEXT NOT NULL,
    recorded_at INTEGER NOT NULL,
    payload     TEXT NOT NULL
) STRICT;

CREATE INDEX events_age ON events (recorded_at);

CREATE TABLE audit (
    sequence    INTEGER PRIMARY KEY AUTOINCREMENT,
    recorded_at INTEGER NOT NULL,
    actor       TEXT NOT NULL,
    action      TEXT NOT NULL,
    subject     TEXT NOT NULL,
    details     TEXT NOT NULL
) STRICT;

CREATE INDEX audit_age ON audit (recorded_at);

CREATE TABLE idempotency (
    key         TEXT PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    result      TEXT NOT NULL,
    recorded_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX idempotency_age ON idempotency (recorded_at);

CREATE TABLE counters (
    name  TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
