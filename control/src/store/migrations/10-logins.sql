-- An identity has several logins, so what belongs to one of them moves to a table of its own.
ALTER TABLE identities RENAME TO former_identities;
ALTER TABLE suspended_logins RENAME TO former_suspensions;

CREATE TABLE identities (
    -- Agents have their nodes' names. Operators and automations share another set.
    is_agent         INTEGER NOT NULL,
    name             TEXT NOT NULL,
    role             TEXT NOT NULL,
    rights           TEXT NOT NULL,
    source           TEXT,
    lifetime_seconds INTEGER,
    revoked          INTEGER NOT NULL,
    created_at       INTEGER NOT NULL,
    added_by         TEXT,
    PRIMARY KEY (is_agent, name)
) STRICT, WITHOUT ROWID;

INSERT INTO identities
    SELECT is_agent, name, role, rights, source, lifetime_seconds, revoked, created_at, added_by
    FROM former_identities;

CREATE TABLE logins (
    -- Every certificate names an enrolment, and is good only while that stands here. Renewals keep
    -- it, so a restored backup still knows the certificates issued since.
    enrolment      TEXT PRIMARY KEY,
    is_agent       INTEGER NOT NULL,
    name           TEXT NOT NULL,
    label          TEXT NOT NULL,
    revoked        INTEGER NOT NULL DEFAULT 0,
    created_at     INTEGER NOT NULL,
    -- Of its newest certificate.
    expires_at     INTEGER NOT NULL,
    -- The end of a rotation's overlap, and whether that rotation's code has been used.
    retires_at     INTEGER,
    replaced       INTEGER NOT NULL DEFAULT 0,
    added_by       TEXT,
    -- The label of the operator's own login that asked for it.
    added_from     TEXT,
    enrolled_from  TEXT,
    last_used_from TEXT,
    last_used_at   INTEGER,
    UNIQUE (is_agent, name, label),
    FOREIGN KEY (is_agent, name) REFERENCES identities ON UPDATE CASCADE ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

-- A revoked identity has lost its enrolment, and gets one that no certificate names.
INSERT INTO logins (enrolment, is_agent, name, label, revoked, created_at, expires_at, added_by,
                    enrolled_from, last_used_from, last_used_at)
    SELECT coalesce(enrolment, printf('00000000-0000-0000-0000-%012x', row_number() OVER ())),
           is_agent, name, 'main', enrolment IS NULL, created_at, coalesce(expires_at, 0), added_by,
           enrolled_from, last_used_from, last_used_at
    FROM former_identities WHERE enrolment IS NOT NULL OR expires_at IS NOT NULL;

-- A login, and the node whose quarantine suspends it.
CREATE TABLE suspended_logins (
    enrolment TEXT NOT NULL REFERENCES logins ON DELETE CASCADE,
    node      TEXT NOT NULL,
    PRIMARY KEY (enrolment, node)
) STRICT, WITHOUT ROWID;

INSERT INTO suspended_logins
    SELECT enrolment, node FROM former_suspensions JOIN logins USING (name) WHERE NOT is_agent;

DROP TABLE former_identities;
DROP TABLE former_suspensions;

-- For a code that gives an identity a further login: that login's terms, as JSON.
ALTER TABLE codes ADD COLUMN terms TEXT;

-- The logins and keys whose coming end has been announced.
CREATE TABLE expiry_warnings (
    credential TEXT NOT NULL,
    ends_at    INTEGER NOT NULL,
    PRIMARY KEY (credential, ends_at)
) STRICT, WITHOUT ROWID;

-- Single sign-on. There is one provider at most.
CREATE TABLE sso_provider (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    settings      TEXT NOT NULL,
    endpoints     TEXT NOT NULL,
    client_secret TEXT,
    created_by    TEXT NOT NULL
) STRICT;

CREATE TABLE sso_roles (
    group_name TEXT PRIMARY KEY,
    rights     TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Each is an operator in `identities`, whose rights are those of its groups.
CREATE TABLE sso_people (
    name        TEXT PRIMARY KEY,
    actor       TEXT NOT NULL UNIQUE,
    issuer      TEXT NOT NULL,
    subject     TEXT NOT NULL,
    group_names TEXT NOT NULL,
    UNIQUE (issuer, subject)
) STRICT, WITHOUT ROWID;

-- A person's login ends then, unless the provider vouches for it again.
ALTER TABLE logins ADD COLUMN confirmed_until INTEGER;
ALTER TABLE logins ADD COLUMN refresh_token TEXT;
-- It has a console session in place of a certificate.
ALTER TABLE logins ADD COLUMN in_browser INTEGER NOT NULL DEFAULT 0;
