CREATE TABLE revisions (
    number     INTEGER PRIMARY KEY,
    applied_by TEXT NOT NULL,
    applied_at INTEGER NOT NULL,
    opened     INTEGER NOT NULL,
    adopted    INTEGER NOT NULL,
    closed     INTEGER NOT NULL,
    reason     TEXT NOT NULL,
    file       TEXT NOT NULL
) STRICT;

-- What the newest revision wants, and whatever else a disable must hold against the file.
CREATE TABLE file_links (
    source   TEXT NOT NULL,
    target   TEXT NOT NULL,
    protocol TEXT NOT NULL,
    port     INTEGER NOT NULL,
    layer    TEXT NOT NULL,
    -- The layer's place in the order of opening.
    position INTEGER NOT NULL,
    reason   TEXT NOT NULL,
    wanted   INTEGER NOT NULL,
    held_by  TEXT,
    PRIMARY KEY (source, target, protocol, port)
) STRICT, WITHOUT ROWID;
