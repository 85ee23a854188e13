-- A hub has several policy files. They share one series of revision numbers.
ALTER TABLE revisions ADD COLUMN name TEXT NOT NULL DEFAULT 'default';
CREATE INDEX revisions_name ON revisions (name, number);

ALTER TABLE file_links ADD COLUMN file TEXT NOT NULL DEFAULT 'default';
ALTER TABLE file_links ADD COLUMN ends_at INTEGER;
-- The end that the entries which name both nodes give it. One with a tag or `*` may give it a later one.
ALTER TABLE file_links ADD COLUMN named_ends_at INTEGER;
ALTER TABLE file_patterns ADD COLUMN file TEXT NOT NULL DEFAULT 'default';
ALTER TABLE file_patterns ADD COLUMN ends_at INTEGER;

-- NULL for a grant that an operator made.
ALTER TABLE grants ADD COLUMN file TEXT;
ALTER TABLE grants ADD COLUMN ends_at INTEGER;
DROP INDEX grants_key;
CREATE UNIQUE INDEX grants_key
    ON grants (source, target, protocol, port, coalesce(local_group, ''), coalesce(file, ''))
    WHERE removed_at IS NULL;

-- Of a `never` rule.
ALTER TABLE blocks ADD COLUMN file TEXT;
