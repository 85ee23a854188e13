-- The history behind `smm access`. Each row holds from `began_at` until just before `ends_at`, which
-- is the year 9998 where no end is known. Names are as they were, and a rename leaves them alone.

-- One permit held one Link open.
CREATE TABLE access_spans (
    sequence INTEGER PRIMARY KEY,
    source   TEXT NOT NULL,
    target   TEXT NOT NULL,
    protocol TEXT NOT NULL,
    port     INTEGER NOT NULL,
    began_at INTEGER NOT NULL,
    -- A permit's end is written ahead, as the kernel keeps to it with control dead.
    ends_at  INTEGER NOT NULL,
    -- No decision has ended it. The times cannot tell that once the clock is set back.
    standing INTEGER NOT NULL,
    draining INTEGER NOT NULL,
    -- These two are JSON.
    holes    TEXT NOT NULL,
    permit   TEXT NOT NULL
) STRICT;

CREATE INDEX access_spans_link ON access_spans (target, source, port, ends_at);
CREATE INDEX access_spans_time ON access_spans (ends_at, began_at, source, target);

-- A node had this name, this address and these tags.
CREATE TABLE node_spans (
    sequence INTEGER PRIMARY KEY,
    name     TEXT NOT NULL,
    address  TEXT NOT NULL,
    began_at INTEGER NOT NULL,
    ends_at  INTEGER NOT NULL,
    -- All that is known of it, as JSON.
    node     TEXT NOT NULL
) STRICT;

CREATE INDEX node_spans_name ON node_spans (name, ends_at);
CREATE INDEX node_spans_address ON node_spans (address, ends_at);

-- Something outside the permits and blocks of this database kept Links closed.
CREATE TABLE closure_spans (
    sequence INTEGER PRIMARY KEY,
    began_at INTEGER NOT NULL,
    ends_at  INTEGER NOT NULL,
    -- As JSON.
    closure  TEXT NOT NULL
) STRICT;

-- The history may be wrong here.
CREATE TABLE access_gaps (
    sequence INTEGER PRIMARY KEY,
    began_at INTEGER NOT NULL,
    ends_at  INTEGER NOT NULL,
    cause    TEXT NOT NULL
) STRICT;
