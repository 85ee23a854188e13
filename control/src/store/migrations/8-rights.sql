-- What an operator may do, as JSON.
ALTER TABLE identities ADD COLUMN rights TEXT NOT NULL DEFAULT '[]';
UPDATE identities SET rights = iif(read_only, '[{"may": ["read"]}]', '[{"may": ["admin"]}]') WHERE role = 'Operator';
ALTER TABLE identities DROP COLUMN read_only;

-- Who issued the code that an identity has enrolled with, or is to.
ALTER TABLE identities ADD COLUMN added_by TEXT;
UPDATE identities SET added_by = actor
    FROM (SELECT actor, subject, details ->> 'role' AS of_role, max(sequence)
          FROM audit WHERE action = 'code.issue' GROUP BY subject, of_role)
    WHERE subject = name AND of_role = role;

-- The operator who gave a node a tag. With an empty tag: who gave it its key, or its host if it is a resource.
CREATE TABLE handouts (
    node  TEXT NOT NULL,
    tag   TEXT NOT NULL,
    actor TEXT NOT NULL,
    PRIMARY KEY (node, tag)
) STRICT, WITHOUT ROWID;
REPLACE INTO handouts
    SELECT subject, coalesce(value, ''), actor FROM audit LEFT JOIN json_each(details, '$.tags')
    WHERE action IN ('node.add', 'node.activate', 'node.move', 'node.tag') AND actor NOT GLOB 'agent:*'
        AND subject IN (SELECT nodes.id FROM nodes WHERE state <> 'removed' AND NOT ephemeral)
    ORDER BY sequence;
