CREATE TABLE notification_targets (
    name              TEXT PRIMARY KEY,
    -- Tells it from an earlier target of its name.
    id                TEXT NOT NULL UNIQUE,
    url               TEXT NOT NULL,
    secret            BLOB NOT NULL,
    format            TEXT NOT NULL,
    -- A JSON array of GLOB patterns for the types of events.
    types             TEXT NOT NULL,
    reason            TEXT NOT NULL,
    created_by        TEXT NOT NULL,
    created_at        INTEGER NOT NULL,
    -- Each event up to this one is delivered, lost, or not among its types.
    cursor            INTEGER NOT NULL,
    last_delivered_at INTEGER,
    -- JSON, or NULL if the last message got through.
    failure           TEXT,
    lost              INTEGER NOT NULL DEFAULT 0,
    -- How many of those the receiver has been told of.
    lost_told         INTEGER NOT NULL DEFAULT 0,
    last_lost_at      INTEGER
) STRICT;

-- What was asked for. The file ca.pem follows it, also after a crash.
CREATE TABLE ca_rotations (
    -- Of the CA that is replaced.
    fingerprint TEXT PRIMARY KEY,
    is_finished INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The enrolments that last showed a certificate of the newest CA.
CREATE TABLE ca_moves (enrolment TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- The codes whose tokens come from the key of the CA that is replaced.
CREATE TABLE ca_old_codes (token_hash BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
