-- A JSON array of the sources that are excepted; NULL for a node that is not in quarantine.
ALTER TABLE nodes ADD COLUMN quarantine TEXT;
-- NULL for a node without an agent.
ALTER TABLE nodes ADD COLUMN online INTEGER;

CREATE INDEX policies_from ON policies (source) WHERE open;
CREATE INDEX policies_to ON policies (target) WHERE open;

CREATE TABLE identities (
    -- Agents have their nodes' names. Operators and automations share another set.
    is_agent         INTEGER NOT NULL,
    name             TEXT NOT NULL,
    role             TEXT NOT NULL,
    read_only        INTEGER NOT NULL,
    source           TEXT,
    lifetime_seconds INTEGER,
    -- Every certificate names an enrolment, and is good only while that stands here. Renewals change
    -- nothing in it, so a restored backup still knows the certificates issued since.
    enrolment        TEXT UNIQUE,
    revoked          INTEGER NOT NULL,
    expires_at       INTEGER,
    created_at       INTEGER NOT NULL,
    PRIMARY KEY (is_agent, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE codes (
    token_hash BLOB PRIMARY KEY,
    is_agent   INTEGER NOT NULL,
    name       TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    used_at    INTEGER,
    -- The public keys that used it, and the answer, which the same keys may ask for again.
    used_by    BLOB,
    answer     TEXT
) STRICT;

CREATE INDEX codes_name ON codes (is_agent, name);
