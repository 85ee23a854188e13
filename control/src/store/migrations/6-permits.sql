-- Permits and blocks decide what is open. A row of `links` only records what follows from them.
-- Nothing here opens a Link, or makes one last longer than a permit already asked.

ALTER TABLE policies RENAME TO links;
-- `open`, `draining`, `stopped` or `waiting`: what was last decided for a Link that is wanted.
ALTER TABLE links ADD COLUMN goal TEXT NOT NULL DEFAULT 'open';
UPDATE links SET goal = CASE WHEN actual = 'Suspended' THEN 'stopped'
                             WHEN actual = 'PendingActivation' THEN 'waiting'
                             WHEN drains_until IS NOT NULL THEN 'draining'
                             ELSE 'open' END
    WHERE desired = 'Active';

-- The operators'. An approved request is a permit too, and so is a row of `file_links` in force.
CREATE TABLE permits (
    source     TEXT NOT NULL,
    target     TEXT NOT NULL,
    protocol   TEXT NOT NULL,
    port       INTEGER NOT NULL,
    owner      TEXT NOT NULL,
    id         TEXT NOT NULL UNIQUE,
    reason     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    ends_at    INTEGER,
    -- A disable has ended it. It is kept only so that this can be undone.
    set_aside  INTEGER NOT NULL,
    PRIMARY KEY (source, target, protocol, port, owner)
) STRICT, WITHOUT ROWID;

CREATE INDEX permits_to ON permits (target);

INSERT INTO permits
    SELECT source, target, protocol, port, created_by, id, reason, created_at, expires_at, 0
    FROM links WHERE effective AND desired = 'Active' AND manager = 'operator';

-- An order takes a hand-made Link over only by succeeding.
INSERT OR IGNORE INTO permits
    SELECT source, target, protocol, port, created_by, l.id, reason, created_at,
           CAST(round(unixepoch(link ->> 'expiresAt', 'subsec') * 1000) AS INTEGER), 0
    FROM order_adoptions JOIN orders o ON o.id = order_id JOIN links l ON l.id = link ->> 'id'
    WHERE o.open AND link ->> 'managedBy' = 'operator' AND desired = 'Active' AND manager = 'file';

-- `source` and `target` are selectors. One that names more than one Link has the source `*`.
CREATE TABLE blocks (
    kind         TEXT NOT NULL,
    source       TEXT NOT NULL,
    target       TEXT NOT NULL,
    protocol     TEXT,
    port         INTEGER,
    both_ways    INTEGER NOT NULL DEFAULT 0,
    except_from  TEXT NOT NULL DEFAULT '[]',
    except_port  INTEGER,
    stops        TEXT NOT NULL,
    grant_id     TEXT,
    order_id     INTEGER,
    drains_until INTEGER,
    owner        TEXT NOT NULL,
    reason       TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    -- Undoing the `disables` of its Link lifts it.
    undoable     INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX blocks_path ON blocks (source, target, protocol, port);

CREATE TEMP TABLE deeds AS
    SELECT action, subject, actor, coalesce(details ->> 'reason', '') AS reason, recorded_at, max(sequence)
    FROM audit WHERE action IN ('link.disable', 'grant.suspend', 'node.quarantine') GROUP BY action, subject;
CREATE INDEX temp.deeds_subject ON deeds (subject, action);

CREATE TEMP TABLE disabled AS
    SELECT source, target, protocol, port, held_by AS owner FROM file_links WHERE held_by IS NOT NULL
    UNION ALL
    SELECT source, target, protocol, port, disabled_by FROM links
    WHERE effective AND manager <> 'file' AND disabled_by <> 'smm:last-request'
        AND (source, target, protocol, port) NOT IN
            (SELECT source, target, protocol, port FROM file_links WHERE held_by IS NOT NULL)
        AND source IN (SELECT id FROM nodes WHERE state IN ('reserved', 'active'))
        AND target IN (SELECT id FROM nodes WHERE state IN ('reserved', 'active') UNION SELECT 'hub');

INSERT INTO blocks (kind, source, target, protocol, port, stops, owner, reason, created_at)
    SELECT 'disable', d.source, d.target, d.protocol, d.port, 'file', owner, coalesce(deeds.reason, ''),
           coalesce(recorded_at, updated_at, unixepoch() * 1000)
    FROM disabled d
    LEFT JOIN links l ON effective AND (l.source, l.target, l.protocol, l.port) = (d.source, d.target, d.protocol, d.port)
    LEFT JOIN deeds ON subject = l.id AND action = 'link.disable';

INSERT INTO blocks (kind, source, target, protocol, port, stops, grant_id, owner, reason, created_at)
    SELECT 'disable', source, target, protocol, port, 'grant', id, suspended_by, coalesce(deeds.reason, ''),
           coalesce(recorded_at, created_at)
    FROM grants LEFT JOIN deeds ON subject = id AND action = 'grant.suspend'
    WHERE suspended_by IS NOT NULL AND removed_at IS NULL;

INSERT INTO blocks (kind, source, target, both_ways, except_from, stops, owner, reason, created_at)
    SELECT 'quarantine', '*', id, 1, quarantine, 'all', coalesce(actor, 'an operator'), coalesce(reason, ''),
           coalesce(recorded_at, created_at)
    FROM nodes LEFT JOIN deeds ON subject = id AND action = 'node.quarantine'
    WHERE quarantine IS NOT NULL AND state IN ('reserved', 'active');

INSERT INTO blocks (kind, source, target, protocol, port, stops, order_id, drains_until, owner, reason, created_at)
    SELECT 'drain', source, target, protocol, port, 'all', o.id, drains_until,
           coalesce(head ->> 'createdBy', 'an operator'), coalesce('change order ' || o.id, ''), links.updated_at
    FROM links
    LEFT JOIN (SELECT task ->> 'node' AS node, max(order_id) AS last FROM order_tasks
               WHERE task ->> '$.action.type' = 'drain' AND task ->> 'claims' > 0 GROUP BY node) ON node = target
    LEFT JOIN orders o ON o.id = last
    WHERE effective AND desired = 'Active' AND drains_until IS NOT NULL;

-- The Links of the newest revision, and of those that an order is leading away from or back to.
-- Of a Link's rows at most one is in force. It is the file's permit.
ALTER TABLE file_links RENAME TO former_file_links;
CREATE TABLE file_links (
    source       TEXT NOT NULL,
    target       TEXT NOT NULL,
    protocol     TEXT NOT NULL,
    port         INTEGER NOT NULL,
    revision     INTEGER NOT NULL,
    layer        TEXT NOT NULL,
    -- The layer's place in the order of opening.
    position     INTEGER NOT NULL,
    reason       TEXT NOT NULL,
    -- These three are of the apply that first named the Link.
    owner        TEXT NOT NULL,
    apply_reason TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    in_force     INTEGER NOT NULL DEFAULT 0,
    -- It has a check, which has not passed.
    unchecked    INTEGER NOT NULL DEFAULT 0,
    -- The operators' permits on the Link end when its revision's order succeeds.
    adopts       INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (source, target, protocol, port, revision)
) STRICT, WITHOUT ROWID;

CREATE TEMP TABLE entries AS
    SELECT f.*, number AS newest, l.manager IS 'file' AS is_open,
           l.manager IS 'operator' AND l.expires_at IS NULL AS is_kept,
           NOT EXISTS (SELECT 1 FROM orders WHERE open) AND EXISTS (
               SELECT 1 FROM nodes WHERE quarantine IS NOT NULL AND nodes.id IN (f.source, f.target)) AS is_waiting,
           iif(l.manager IS 'file', l.created_by, applied_by) AS owner,
           iif(l.manager IS 'file', l.reason, r.reason) AS apply_reason,
           iif(l.manager IS 'file', l.created_at, applied_at) AS created_at,
           l.manager IS 'file' AND l.id IN (SELECT id FROM permits) AS adopts
    FROM former_file_links f
    JOIN revisions r ON number = (SELECT max(number) FROM revisions)
    LEFT JOIN links l ON effective AND desired = 'Active'
        AND (l.source, l.target, l.protocol, l.port) = (f.source, f.target, f.protocol, f.port);

INSERT INTO file_links
    SELECT source, target, protocol, port, newest, layer, position, reason, owner, apply_reason, created_at,
           is_open OR is_kept OR is_waiting OR held_by IS NOT NULL, unchecked, adopts
    FROM entries WHERE wanted;
INSERT INTO file_links
    SELECT source, target, protocol, port, newest - 1, layer, position, reason, owner, apply_reason, created_at,
           is_open AND NOT wanted, unchecked, 0
    FROM entries WHERE was_wanted OR (NOT wanted AND (is_open OR held_by IS NULL));

DROP TABLE former_file_links;
DROP TABLE order_adoptions;
DROP TABLE entries;
DROP TABLE disabled;
DROP TABLE deeds;
ALTER TABLE nodes DROP COLUMN quarantine;
ALTER TABLE grants DROP COLUMN suspended_by;

CREATE INDEX file_links_to ON file_links (target);
CREATE INDEX file_links_in_force ON file_links (revision) WHERE in_force;
CREATE INDEX requests_to ON requests (target) WHERE open;

-- The grant that approved it.
ALTER TABLE requests ADD COLUMN grant_id TEXT;
UPDATE requests SET grant_id = (
        SELECT id FROM grants g WHERE removed_at IS NULL
            AND (g.source, g.target, g.protocol, g.port) = (requests.source, requests.target, requests.protocol, requests.port))
    WHERE open AND decided_by = 'smm:grant';

DROP INDEX grants_key;
CREATE UNIQUE INDEX grants_key ON grants (source, target, protocol, port, coalesce(local_group, ''))
    WHERE removed_at IS NULL;

UPDATE orders SET head = json_set(head, '$.deadline', strftime('%FT%TZ', 'now', '+1 hour'))
    WHERE head ->> 'state' = 'rollingBack';

-- These are network addresses.
ALTER TABLE audit ADD COLUMN origin TEXT;
ALTER TABLE identities ADD COLUMN enrolled_from TEXT;
ALTER TABLE identities ADD COLUMN last_used_from TEXT;
ALTER TABLE identities ADD COLUMN last_used_at INTEGER;

-- The login of an operator or an automation, and the node whose quarantine suspends it.
CREATE TABLE suspended_logins (
    name TEXT NOT NULL,
    node TEXT NOT NULL,
    PRIMARY KEY (name, node)
) STRICT, WITHOUT ROWID;

ALTER TABLE codes ADD COLUMN issued_by TEXT;
UPDATE codes SET issued_by = actor
    FROM (SELECT actor, subject, round(unixepoch(details ->> 'expiresAt', 'subsec') * 1000) AS ends_at
          FROM audit WHERE action = 'code.issue')
    WHERE subject = name AND ends_at = expires_at;

-- `links` holds the ids of the Links that a change named and changed, apart from its result.
ALTER TABLE idempotency ADD COLUMN links TEXT NOT NULL DEFAULT '{"ids": [], "changed": []}';
UPDATE idempotency SET links = result, result = json_remove(result, '$.ids', '$.changed', '$.warnings')
    WHERE result -> '$.ids' IS NOT NULL;
UPDATE idempotency SET links = result -> '$[1]', result = result -> '$[0]'
    WHERE result -> '$[1].ids' IS NOT NULL;

-- Those of root's blocks that the audit has heard of, by their operands.
CREATE TABLE audited_root_blocks (operands TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO audited_root_blocks SELECT substr(name, 7) FROM counters WHERE name LIKE 'block %';
DELETE FROM counters WHERE name LIKE 'block %';

-- The Links that each disable has named, while it can be undone. Its operands tell it from others.
CREATE TABLE disables (
    source   TEXT NOT NULL,
    target   TEXT NOT NULL,
    protocol TEXT NOT NULL,
    port     INTEGER NOT NULL,
    operands TEXT NOT NULL,
    made_at  INTEGER NOT NULL,
    PRIMARY KEY (source, target, protocol, port, operands)
) STRICT, WITHOUT ROWID;

-- The names that nodes had before they were renamed.
CREATE TABLE former_names (name TEXT NOT NULL, node TEXT NOT NULL, ended_at INTEGER NOT NULL) STRICT;
