-- A connection that goes directly has a row from its target's reports, whose `id` is 2^32 or more.
-- The hub has rows of its own for any parts that it saw, and no report changes what those say.

-- These four are set only where the target is a reporter.
-- The target's address, the source's, the protocol, the port and the source's port.
ALTER TABLE flows ADD COLUMN ends BLOB;
ALTER TABLE flows ADD COLUMN saw_start INTEGER;
-- Of the hub's rows: a packet came after this.
ALTER TABLE flows ADD COLUMN busy_after INTEGER;
-- If the connection has several rows: the `id` of the reported one.
ALTER TABLE flows ADD COLUMN whole INTEGER;

CREATE INDEX flows_ends ON flows (ends, id >> 32 > 0, began_at) WHERE ends IS NOT NULL;
CREATE INDEX flows_whole ON flows (whole) WHERE whole IS NOT NULL;
CREATE INDEX flows_open_reported ON flows (ends) WHERE state = 0 AND id >> 32 > 0;

-- A node's name if only connections that went directly to it are missing, or else empty.
ALTER TABLE gaps ADD COLUMN target TEXT NOT NULL DEFAULT '';

-- The nodes that take, or took, direct connections.
CREATE TABLE reporters (
    address     TEXT PRIMARY KEY,
    -- It has not said that it takes no more.
    is_due      INTEGER NOT NULL,
    -- Every direct connection to it from before this is stored, or lies in a gap.
    whole_until INTEGER NOT NULL,
    -- As in `progress`.
    run         TEXT,
    stored      INTEGER NOT NULL,
    -- The hub's clock less the one of that run.
    skew        INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- What has gone directly under one record of a Link.
CREATE TABLE direct_usage (
    -- This and `tally`, which is the last that was counted, are JSON.
    lane        TEXT PRIMARY KEY,
    tally       TEXT NOT NULL,
    link        TEXT NOT NULL,
    connections INTEGER NOT NULL,
    bytes       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
