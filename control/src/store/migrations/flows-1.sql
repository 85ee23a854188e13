-- Times are milliseconds since 1970.

-- Two nodes as they were, and the permits that held a Link open between them. Many flows share one.
CREATE TABLE parties (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    digest  BLOB NOT NULL UNIQUE,
    -- These three are JSON.
    source  TEXT NOT NULL,
    target  TEXT NOT NULL,
    permits TEXT NOT NULL
) STRICT;

CREATE TABLE flows (
    -- 0 if it is not known. With `id`, which is conntrack's, it tells one connection from any other.
    began_at    INTEGER NOT NULL,
    id          INTEGER NOT NULL,
    parties     INTEGER NOT NULL,
    -- Its number in the IP header.
    protocol    INTEGER NOT NULL,
    port        INTEGER NOT NULL,
    source_port INTEGER NOT NULL,
    -- 0 while it is open. `last_at` is then when it was last seen, and afterwards its end.
    state       INTEGER NOT NULL,
    last_at     INTEGER NOT NULL,
    sent        INTEGER,
    received    INTEGER,
    PRIMARY KEY (began_at, id)
) STRICT, WITHOUT ROWID;

CREATE INDEX flows_open ON flows (last_at) WHERE state = 0;

CREATE TABLE gaps (
    cause    TEXT NOT NULL,
    -- A node's name if only its connections are missing, or else empty.
    source   TEXT NOT NULL,
    began_at INTEGER NOT NULL,
    ends_at  INTEGER NOT NULL
) STRICT;

CREATE INDEX gaps_cause ON gaps (cause, source, ends_at);

-- One row: how far the records of `smm-firewall` are stored.
CREATE TABLE progress (
    one    INTEGER PRIMARY KEY CHECK (one = 1),
    run    TEXT NOT NULL,
    stored INTEGER NOT NULL
) STRICT;

CREATE TABLE counters (
    name  TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
