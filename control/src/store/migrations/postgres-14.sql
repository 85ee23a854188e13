-- The schema that SQLite has after migration 14, whose files say what the columns mean.
-- Text is compared and sorted byte by byte, as SQLite does.

CREATE TABLE schema_version (version bigint PRIMARY KEY);
INSERT INTO schema_version VALUES (14);

-- SQLite's functions, as far as the queries use them. PostgreSQL refuses JSON that holds a NUL,
-- and no query takes users' text out of JSON.
CREATE FUNCTION as_json(text) RETURNS json LANGUAGE sql IMMUTABLE
    RETURN replace($1, '\u0000', '\ufffd')::json;
CREATE FUNCTION json_part(text, text) RETURNS text LANGUAGE sql IMMUTABLE RETURN (as_json($1) -> $2)::text;
CREATE FUNCTION json_field(text, text) RETURNS text LANGUAGE sql IMMUTABLE RETURN as_json($1) ->> $2;
CREATE FUNCTION json_field(text, integer) RETURNS text LANGUAGE sql IMMUTABLE RETURN as_json($1) ->> $2;
CREATE OPERATOR -> (LEFTARG = text, RIGHTARG = text, FUNCTION = json_part);
CREATE OPERATOR ->> (LEFTARG = text, RIGHTARG = text, FUNCTION = json_field);
CREATE OPERATOR ->> (LEFTARG = text, RIGHTARG = integer, FUNCTION = json_field);
CREATE FUNCTION json_each(text) RETURNS TABLE (key text, value text) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT * FROM json_each_text(CASE WHEN starts_with($1, '{') THEN as_json($1) END)
    UNION ALL SELECT NULL, * FROM json_array_elements_text(CASE WHEN starts_with($1, '[') THEN as_json($1) END);
END;
CREATE FUNCTION json_quote(text) RETURNS text LANGUAGE sql STABLE RETURN to_json($1)::text;
CREATE FUNCTION json_list(text[]) RETURNS text LANGUAGE sql STABLE RETURN to_json($1)::text;
CREATE AGGREGATE json_group_array(text) (SFUNC = array_append, STYPE = text[], INITCOND = '{}', FINALFUNC = json_list);
CREATE FUNCTION instr(text, text) RETURNS integer LANGUAGE sql IMMUTABLE RETURN strpos($1, $2);
CREATE FUNCTION iif(boolean, anycompatible, anycompatible) RETURNS anycompatible LANGUAGE sql IMMUTABLE
    AS 'SELECT CASE WHEN $1 THEN $2 ELSE $3 END';
CREATE FUNCTION min(bigint, bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN $1 <= $2 THEN $1 WHEN $1 > $2 THEN $2 END;
CREATE FUNCTION max(bigint, bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN $1 >= $2 THEN $1 WHEN $1 < $2 THEN $2 END;
-- For patterns whose only wildcard is `*`.
CREATE FUNCTION glob(text, text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN $2 LIKE replace(replace(replace($1, '%', '\%'), '_', '\_'), '*', '%');

-- A row's number is one above the highest, as in SQLite. A sequence would not roll back with its
-- transaction, and would leave gaps. There is one writer at a time, so no two rows get one number.
-- The numbers of events, audit records and orders are never given again, so the highest that a
-- deleted row has had is kept here.
CREATE TABLE spent_numbers (name text COLLATE "C" PRIMARY KEY, number bigint NOT NULL);

CREATE FUNCTION last_number(of_table text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    CASE of_table
        WHEN 'links' THEN RETURN greatest(0, (SELECT max(sequence) FROM links));
        WHEN 'events' THEN RETURN greatest(0, (SELECT max(sequence) FROM events), (SELECT number FROM spent_numbers WHERE name = of_table));
        WHEN 'audit' THEN RETURN greatest(0, (SELECT max(sequence) FROM audit), (SELECT number FROM spent_numbers WHERE name = of_table));
        WHEN 'requests' THEN RETURN greatest(0, (SELECT max(sequence) FROM requests));
        WHEN 'access_spans' THEN RETURN greatest(0, (SELECT max(sequence) FROM access_spans));
        WHEN 'node_spans' THEN RETURN greatest(0, (SELECT max(sequence) FROM node_spans));
        WHEN 'closure_spans' THEN RETURN greatest(0, (SELECT max(sequence) FROM closure_spans));
        WHEN 'access_gaps' THEN RETURN greatest(0, (SELECT max(sequence) FROM access_gaps));
        WHEN 'blocks' THEN RETURN greatest(0, (SELECT max(rowid) FROM blocks));
        WHEN 'codes' THEN RETURN greatest(0, (SELECT max(rowid) FROM codes));
        WHEN 'orders' THEN RETURN greatest(0, (SELECT max(id) FROM orders), (SELECT number FROM spent_numbers WHERE name = of_table));
    END CASE;
END $$;

CREATE FUNCTION keep_spent_number() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO spent_numbers VALUES (TG_TABLE_NAME, last_number(TG_TABLE_NAME))
        ON CONFLICT (name) DO UPDATE SET number = excluded.number;
    RETURN NULL;
END $$;

CREATE TABLE nodes (
    id text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL,
    address text COLLATE "C",
    public_key text COLLATE "C",
    created_at bigint NOT NULL,
    online boolean,
    tags text COLLATE "C" NOT NULL DEFAULT '[]',
    ephemeral boolean NOT NULL DEFAULT false,
    enrolled_by text COLLATE "C",
    job text COLLATE "C",
    ends_at bigint,
    host text COLLATE "C",
    via text COLLATE "C",
    PRIMARY KEY (id),
    UNIQUE (address),
    UNIQUE (public_key),
    CHECK (state IN ('reserved', 'active', 'removing', 'removed'))
);
CREATE INDEX nodes_via ON nodes (via) WHERE via IS NOT NULL;

CREATE TABLE links (
    sequence bigint DEFAULT last_number('links') + 1,
    id text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C" NOT NULL,
    port bigint NOT NULL,
    version bigint NOT NULL,
    effective boolean NOT NULL,
    desired text COLLATE "C" NOT NULL,
    actual text COLLATE "C" NOT NULL,
    ttl_seconds bigint NOT NULL,
    reason text COLLATE "C" NOT NULL,
    created_by text COLLATE "C" NOT NULL,
    disabled_by text COLLATE "C",
    created_at bigint NOT NULL,
    expires_at bigint,
    updated_at bigint NOT NULL,
    last_error text COLLATE "C",
    open boolean GENERATED ALWAYS AS (effective AND (desired = 'Active' OR actual <> 'Disabled')) STORED,
    manager text COLLATE "C" NOT NULL DEFAULT 'operator',
    earlier_bytes bigint NOT NULL DEFAULT 0,
    drains_until bigint,
    goal text COLLATE "C" NOT NULL DEFAULT 'open',
    holes text COLLATE "C" NOT NULL DEFAULT '[]',
    direct boolean NOT NULL DEFAULT false,
    direct_until bigint,
    PRIMARY KEY (sequence),
    UNIQUE (id)
);
CREATE UNIQUE INDEX policies_effective ON links (source, target, protocol, port) WHERE effective;
CREATE INDEX policies_key ON links (source, target, protocol, port, version);
CREATE INDEX policies_open ON links (sequence) WHERE open;
CREATE INDEX policies_deadline ON links (expires_at) WHERE desired = 'Active';
CREATE INDEX policies_finished ON links (updated_at) WHERE NOT open;
CREATE INDEX policies_from ON links (source) WHERE open;
CREATE INDEX policies_to ON links (target) WHERE open;
CREATE INDEX links_direct_until ON links (direct_until) WHERE direct_until IS NOT NULL;

CREATE TABLE events (
    sequence bigint DEFAULT last_number('events') + 1,
    type text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    recorded_at bigint NOT NULL,
    payload text COLLATE "C" NOT NULL,
    PRIMARY KEY (sequence)
);
CREATE INDEX events_age ON events (recorded_at);
CREATE TRIGGER keep_spent_number BEFORE DELETE ON events EXECUTE FUNCTION keep_spent_number();

CREATE TABLE audit (
    sequence bigint DEFAULT last_number('audit') + 1,
    recorded_at bigint NOT NULL,
    actor text COLLATE "C" NOT NULL,
    action text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    details text COLLATE "C" NOT NULL,
    origin text COLLATE "C",
    PRIMARY KEY (sequence)
);
CREATE INDEX audit_age ON audit (recorded_at);
CREATE TRIGGER keep_spent_number BEFORE DELETE ON audit EXECUTE FUNCTION keep_spent_number();

CREATE TABLE idempotency (
    key text COLLATE "C" NOT NULL,
    fingerprint bytea NOT NULL,
    result text COLLATE "C" NOT NULL,
    recorded_at bigint NOT NULL,
    links text COLLATE "C" NOT NULL DEFAULT '{"ids": [], "changed": []}',
    PRIMARY KEY (key)
);
CREATE INDEX idempotency_age ON idempotency (recorded_at);

CREATE TABLE counters (
    name text COLLATE "C" NOT NULL,
    value bigint NOT NULL,
    PRIMARY KEY (name)
);

CREATE TABLE codes (
    token_hash bytea NOT NULL,
    is_agent boolean NOT NULL,
    name text COLLATE "C" NOT NULL,
    expires_at bigint NOT NULL,
    used_at bigint,
    used_by bytea,
    answer text COLLATE "C",
    issued_by text COLLATE "C",
    terms text COLLATE "C",
    -- The order of insertion, which SQLite keeps by itself.
    rowid bigint NOT NULL UNIQUE DEFAULT last_number('codes') + 1,
    PRIMARY KEY (token_hash)
);
CREATE INDEX codes_name ON codes (is_agent, name);

CREATE TABLE requests (
    sequence bigint DEFAULT last_number('requests') + 1,
    id text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C" NOT NULL,
    port bigint NOT NULL,
    ttl_seconds bigint NOT NULL,
    reason text COLLATE "C" NOT NULL,
    local_user text COLLATE "C" NOT NULL,
    lease boolean NOT NULL,
    state text COLLATE "C" NOT NULL,
    note text COLLATE "C",
    created_at bigint NOT NULL,
    ends_at bigint NOT NULL,
    decided_by text COLLATE "C",
    renewed_at bigint NOT NULL,
    open boolean GENERATED ALWAYS AS (state IN ('pending', 'approved')) STORED,
    grant_id text COLLATE "C",
    serial bigint NOT NULL DEFAULT 0,
    direct boolean NOT NULL DEFAULT false,
    PRIMARY KEY (sequence),
    UNIQUE (id)
);
CREATE INDEX requests_open ON requests (source, target, protocol, port) WHERE open;
CREATE INDEX requests_from ON requests (source, created_at);
CREATE INDEX requests_finished ON requests (ends_at) WHERE NOT open;
CREATE INDEX requests_to ON requests (target) WHERE open;

CREATE TABLE grants (
    id text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C" NOT NULL,
    port bigint NOT NULL,
    max_seconds bigint NOT NULL,
    local_group text COLLATE "C",
    reason text COLLATE "C" NOT NULL,
    created_by text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    removed_at bigint,
    file text COLLATE "C",
    ends_at bigint,
    direct boolean NOT NULL DEFAULT false,
    PRIMARY KEY (id)
);
CREATE UNIQUE INDEX grants_key
    ON grants (source, target, protocol, port, coalesce(local_group, ''), coalesce(file, ''))
    WHERE removed_at IS NULL;

CREATE TABLE revisions (
    number bigint,
    applied_by text COLLATE "C" NOT NULL,
    applied_at bigint NOT NULL,
    opened bigint NOT NULL,
    adopted bigint NOT NULL,
    closed bigint NOT NULL,
    reason text COLLATE "C" NOT NULL,
    file text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL DEFAULT 'default',
    PRIMARY KEY (number)
);
CREATE INDEX revisions_name ON revisions (name, number);

CREATE TABLE orders (
    id bigint,
    open boolean NOT NULL,
    updated_at bigint NOT NULL,
    head text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX orders_open ON orders (id) WHERE open;
CREATE TRIGGER keep_spent_number BEFORE DELETE ON orders EXECUTE FUNCTION keep_spent_number();

CREATE TABLE order_stages (
    order_id bigint NOT NULL,
    number bigint NOT NULL,
    stage text COLLATE "C" NOT NULL,
    PRIMARY KEY (order_id, number),
    FOREIGN KEY (order_id) REFERENCES orders ON DELETE CASCADE
);

CREATE TABLE order_tasks (
    order_id bigint NOT NULL,
    number bigint NOT NULL,
    task text COLLATE "C" NOT NULL,
    PRIMARY KEY (order_id, number),
    FOREIGN KEY (order_id) REFERENCES orders ON DELETE CASCADE
);

CREATE TABLE order_log (
    order_id bigint NOT NULL,
    sequence bigint NOT NULL,
    line text COLLATE "C" NOT NULL,
    entry text COLLATE "C" NOT NULL,
    PRIMARY KEY (order_id, sequence),
    FOREIGN KEY (order_id) REFERENCES orders ON DELETE CASCADE
);

CREATE TABLE permits (
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C" NOT NULL,
    port bigint NOT NULL,
    owner text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    reason text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    ends_at bigint,
    set_aside boolean NOT NULL,
    serial bigint NOT NULL DEFAULT 0,
    direct boolean NOT NULL DEFAULT false,
    PRIMARY KEY (source, target, protocol, port, owner),
    UNIQUE (id)
);
CREATE INDEX permits_to ON permits (target);
CREATE INDEX permits_selecting ON permits (target) WHERE source || target ~ '[*:]';

CREATE TABLE blocks (
    kind text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C",
    port bigint,
    both_ways boolean NOT NULL DEFAULT false,
    except_from text COLLATE "C" NOT NULL DEFAULT '[]',
    except_port bigint,
    stops text COLLATE "C" NOT NULL,
    grant_id text COLLATE "C",
    order_id bigint,
    drains_until bigint,
    owner text COLLATE "C" NOT NULL,
    reason text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    undoable boolean NOT NULL DEFAULT false,
    serial bigint NOT NULL DEFAULT 0,
    file text COLLATE "C",
    -- The order of insertion, which SQLite keeps by itself.
    rowid bigint NOT NULL UNIQUE DEFAULT last_number('blocks') + 1
);
CREATE INDEX blocks_path ON blocks (source, target, protocol, port);
CREATE INDEX blocks_selecting ON blocks (target) WHERE source || target ~ '[*:]';
CREATE INDEX blocks_of_grant ON blocks (grant_id) WHERE grant_id IS NOT NULL;

CREATE TABLE file_links (
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C" NOT NULL,
    port bigint NOT NULL,
    revision bigint NOT NULL,
    layer text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    reason text COLLATE "C" NOT NULL,
    owner text COLLATE "C" NOT NULL,
    apply_reason text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    in_force boolean NOT NULL DEFAULT false,
    unchecked boolean NOT NULL DEFAULT false,
    adopts boolean NOT NULL DEFAULT false,
    selected boolean NOT NULL DEFAULT false,
    file text COLLATE "C" NOT NULL DEFAULT 'default',
    ends_at bigint,
    named_ends_at bigint,
    direct boolean NOT NULL DEFAULT false,
    named_direct boolean NOT NULL DEFAULT false,
    PRIMARY KEY (source, target, protocol, port, revision)
);
CREATE INDEX file_links_to ON file_links (target);
CREATE INDEX file_links_in_force ON file_links (revision) WHERE in_force;

CREATE TABLE audited_root_blocks (
    operands text COLLATE "C" NOT NULL,
    PRIMARY KEY (operands)
);

CREATE TABLE disables (
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C" NOT NULL,
    port bigint NOT NULL,
    operands text COLLATE "C" NOT NULL,
    made_at bigint NOT NULL,
    PRIMARY KEY (source, target, protocol, port, operands)
);

CREATE TABLE former_names (
    name text COLLATE "C" NOT NULL,
    node text COLLATE "C" NOT NULL,
    ended_at bigint NOT NULL
);

CREATE TABLE keys (
    kind text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    token_hash bytea,
    trust text COLLATE "C",
    tags text COLLATE "C" NOT NULL,
    ephemeral boolean NOT NULL,
    uses bigint NOT NULL,
    max_uses bigint,
    expires_at bigint,
    revoked boolean NOT NULL,
    reason text COLLATE "C" NOT NULL,
    created_by text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    PRIMARY KEY (kind, name)
);

CREATE TABLE suspended_keys (
    kind text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    node text COLLATE "C" NOT NULL,
    PRIMARY KEY (kind, name, node)
);

CREATE TABLE used_tokens (
    hash bytea NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (hash)
);

CREATE TABLE file_patterns (
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C" NOT NULL,
    port bigint NOT NULL,
    revision bigint NOT NULL,
    layer text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    reason text COLLATE "C" NOT NULL,
    owner text COLLATE "C" NOT NULL,
    apply_reason text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    adopts boolean NOT NULL,
    in_force boolean NOT NULL DEFAULT false,
    retired boolean NOT NULL DEFAULT false,
    file text COLLATE "C" NOT NULL DEFAULT 'default',
    ends_at bigint,
    direct boolean NOT NULL DEFAULT false,
    PRIMARY KEY (source, target, protocol, port, revision)
);

CREATE TABLE handouts (
    node text COLLATE "C" NOT NULL,
    tag text COLLATE "C" NOT NULL,
    actor text COLLATE "C" NOT NULL,
    PRIMARY KEY (node, tag)
);

CREATE TABLE identities (
    is_agent boolean NOT NULL,
    name text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    rights text COLLATE "C" NOT NULL,
    source text COLLATE "C",
    lifetime_seconds bigint,
    revoked boolean NOT NULL,
    created_at bigint NOT NULL,
    added_by text COLLATE "C",
    PRIMARY KEY (is_agent, name)
);

CREATE TABLE logins (
    enrolment text COLLATE "C" NOT NULL,
    is_agent boolean NOT NULL,
    name text COLLATE "C" NOT NULL,
    label text COLLATE "C" NOT NULL,
    revoked boolean NOT NULL DEFAULT false,
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    retires_at bigint,
    replaced boolean NOT NULL DEFAULT false,
    added_by text COLLATE "C",
    added_from text COLLATE "C",
    enrolled_from text COLLATE "C",
    last_used_from text COLLATE "C",
    last_used_at bigint,
    confirmed_until bigint,
    refresh_token text COLLATE "C",
    in_browser boolean NOT NULL DEFAULT false,
    PRIMARY KEY (enrolment),
    UNIQUE (is_agent, name, label),
    FOREIGN KEY (is_agent, name) REFERENCES identities ON UPDATE CASCADE ON DELETE CASCADE
);

CREATE TABLE suspended_logins (
    enrolment text COLLATE "C" NOT NULL,
    node text COLLATE "C" NOT NULL,
    PRIMARY KEY (enrolment, node),
    FOREIGN KEY (enrolment) REFERENCES logins ON DELETE CASCADE
);

CREATE TABLE expiry_warnings (
    credential text COLLATE "C" NOT NULL,
    ends_at bigint NOT NULL,
    PRIMARY KEY (credential, ends_at)
);

CREATE TABLE sso_provider (
    id bigint,
    settings text COLLATE "C" NOT NULL,
    endpoints text COLLATE "C" NOT NULL,
    client_secret text COLLATE "C",
    created_by text COLLATE "C" NOT NULL,
    PRIMARY KEY (id),
    CHECK (id = 1)
);

CREATE TABLE sso_roles (
    group_name text COLLATE "C" NOT NULL,
    rights text COLLATE "C" NOT NULL,
    created_by text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    PRIMARY KEY (group_name)
);

CREATE TABLE sso_people (
    name text COLLATE "C" NOT NULL,
    actor text COLLATE "C" NOT NULL,
    issuer text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    group_names text COLLATE "C" NOT NULL,
    PRIMARY KEY (name),
    UNIQUE (actor),
    UNIQUE (issuer, subject)
);

CREATE TABLE notification_targets (
    name text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    url text COLLATE "C" NOT NULL,
    secret bytea NOT NULL,
    format text COLLATE "C" NOT NULL,
    types text COLLATE "C" NOT NULL,
    reason text COLLATE "C" NOT NULL,
    created_by text COLLATE "C" NOT NULL,
    created_at bigint NOT NULL,
    cursor bigint NOT NULL,
    last_delivered_at bigint,
    failure text COLLATE "C",
    lost bigint NOT NULL DEFAULT 0,
    lost_told bigint NOT NULL DEFAULT 0,
    last_lost_at bigint,
    PRIMARY KEY (name),
    UNIQUE (id)
);

CREATE TABLE ca_rotations (
    fingerprint text COLLATE "C" NOT NULL,
    is_finished boolean NOT NULL,
    PRIMARY KEY (fingerprint)
);

CREATE TABLE ca_moves (
    enrolment text COLLATE "C" NOT NULL,
    PRIMARY KEY (enrolment)
);

CREATE TABLE ca_old_codes (
    token_hash bytea NOT NULL,
    PRIMARY KEY (token_hash)
);

CREATE TABLE access_spans (
    sequence bigint DEFAULT last_number('access_spans') + 1,
    source text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    protocol text COLLATE "C" NOT NULL,
    port bigint NOT NULL,
    began_at bigint NOT NULL,
    ends_at bigint NOT NULL,
    standing boolean NOT NULL,
    draining boolean NOT NULL,
    holes text COLLATE "C" NOT NULL,
    permit text COLLATE "C" NOT NULL,
    PRIMARY KEY (sequence)
);
CREATE INDEX access_spans_link ON access_spans (target, source, port, ends_at);
CREATE INDEX access_spans_time ON access_spans (ends_at, began_at, source, target);

CREATE TABLE node_spans (
    sequence bigint DEFAULT last_number('node_spans') + 1,
    name text COLLATE "C" NOT NULL,
    address text COLLATE "C" NOT NULL,
    began_at bigint NOT NULL,
    ends_at bigint NOT NULL,
    node text COLLATE "C" NOT NULL,
    PRIMARY KEY (sequence)
);
CREATE INDEX node_spans_name ON node_spans (name, ends_at);
CREATE INDEX node_spans_address ON node_spans (address, ends_at);

CREATE TABLE closure_spans (
    sequence bigint DEFAULT last_number('closure_spans') + 1,
    began_at bigint NOT NULL,
    ends_at bigint NOT NULL,
    closure text COLLATE "C" NOT NULL,
    PRIMARY KEY (sequence)
);

CREATE TABLE access_gaps (
    sequence bigint DEFAULT last_number('access_gaps') + 1,
    began_at bigint NOT NULL,
    ends_at bigint NOT NULL,
    cause text COLLATE "C" NOT NULL,
    PRIMARY KEY (sequence)
);

CREATE TABLE direct_lanes (
    lane text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL,
    PRIMARY KEY (lane)
);
