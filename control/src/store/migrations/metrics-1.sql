-- Times are milliseconds since 1970; percentages and load are in hundredths, to keep rows small.

CREATE TABLE reporters (
    id            INTEGER PRIMARY KEY,
    node          TEXT NOT NULL UNIQUE,
    seen_at       INTEGER NOT NULL,
    agent_version TEXT NOT NULL,
    skew_seconds  INTEGER NOT NULL,
    -- The newest sample, whole, as JSON.
    sample        TEXT
) STRICT;

CREATE TABLE points (
    reporter      INTEGER NOT NULL,
    -- By the node's clock, so that a sample sent again has the same key.
    taken_at      INTEGER NOT NULL,
    -- How far that clock was ahead, if too far; else 0.
    skew_seconds  INTEGER NOT NULL,
    cpu           INTEGER,
    load1         INTEGER,
    memory        INTEGER,
    swap          INTEGER,
    disk          INTEGER,
    inodes        INTEGER,
    received      INTEGER,
    sent          INTEGER,
    uptime        INTEGER,
    handshake_age INTEGER,
    failed_units  INTEGER,
    PRIMARY KEY (reporter, taken_at)
) STRICT, WITHOUT ROWID;
