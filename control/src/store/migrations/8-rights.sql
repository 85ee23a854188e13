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
