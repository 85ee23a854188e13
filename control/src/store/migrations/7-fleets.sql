-- From here on, `source` and `target` may be `*` or `tag:NAME` in `permits`, `grants`, `blocks` and
-- `disables`. A `port` is 0 for `ping` and `all`, and for a range its first plus 65536 times its last.

ALTER TABLE nodes ADD COLUMN tags TEXT NOT NULL DEFAULT '[]';
ALTER TABLE nodes ADD COLUMN ephemeral INTEGER NOT NULL DEFAULT 0;
-- The key or trust, and the CI job, as JSON.
ALTER TABLE nodes ADD COLUMN enrolled_by TEXT;
ALTER TABLE nodes ADD COLUMN job TEXT;
ALTER TABLE nodes ADD COLUMN ends_at INTEGER;
-- Of a resource.
ALTER TABLE nodes ADD COLUMN host TEXT;
ALTER TABLE nodes ADD COLUMN via TEXT;
CREATE INDEX nodes_via ON nodes (via) WHERE via IS NOT NULL;

CREATE TABLE keys (
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    -- A key has the one, and a trust the other.
    token_hash BLOB,
    trust      TEXT,
    tags       TEXT NOT NULL,
    ephemeral  INTEGER NOT NULL,
    uses       INTEGER NOT NULL,
    max_uses   INTEGER,
    expires_at INTEGER,
    revoked    INTEGER NOT NULL,
    reason     TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;

-- A key, and the node whose quarantine suspends it. The row outlives that node.
CREATE TABLE suspended_keys (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    node TEXT NOT NULL,
    PRIMARY KEY (kind, name, node)
) STRICT, WITHOUT ROWID;

CREATE TABLE used_tokens (hash BLOB PRIMARY KEY, expires_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- A disable stops the wider permits that have a lower number than its own.
ALTER TABLE permits ADD COLUMN serial INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN serial INTEGER NOT NULL DEFAULT 0;
ALTER TABLE blocks ADD COLUMN serial INTEGER NOT NULL DEFAULT 0;

-- The parts of a wide Link that do not pass, as JSON.
ALTER TABLE links ADD COLUMN holes TEXT NOT NULL DEFAULT '[]';

CREATE INDEX permits_selecting ON permits (target) WHERE source || target GLOB '*[*:]*';
CREATE INDEX blocks_selecting ON blocks (target) WHERE source || target GLOB '*[*:]*';
CREATE INDEX blocks_of_grant ON blocks (grant_id) WHERE grant_id IS NOT NULL;

-- The policy file's paths that have a tag or `*`. They are no permits themselves: each Link that one
-- matches has a row in `file_links` that is `selected`, so that a change order can time it.
ALTER TABLE file_links ADD COLUMN selected INTEGER NOT NULL DEFAULT 0;
CREATE TABLE file_patterns (
    source       TEXT NOT NULL,
    target       TEXT NOT NULL,
    protocol     TEXT NOT NULL,
    port         INTEGER NOT NULL,
    revision     INTEGER NOT NULL,
    layer        TEXT NOT NULL,
    position     INTEGER NOT NULL,
    reason       TEXT NOT NULL,
    owner        TEXT NOT NULL,
    apply_reason TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    adopts       INTEGER NOT NULL,
    in_force     INTEGER NOT NULL DEFAULT 0,
    -- It never comes into force again, and is kept to end the rows that are left of it.
    retired      INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (source, target, protocol, port, revision)
) STRICT, WITHOUT ROWID;
