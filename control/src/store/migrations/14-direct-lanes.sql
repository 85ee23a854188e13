-- The Links that nodes may have carried directly, by their addresses. A row stays until both nodes
-- have cut its connections.
CREATE TABLE direct_lanes (
    lane TEXT PRIMARY KEY,
    state TEXT NOT NULL
) STRICT, WITHOUT ROWID;
