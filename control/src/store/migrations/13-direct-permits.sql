-- Whether a permit asks for a direct path. A request has it from the grant that approved it.
ALTER TABLE permits ADD COLUMN direct INTEGER NOT NULL DEFAULT 0;
ALTER TABLE grants ADD COLUMN direct INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN direct INTEGER NOT NULL DEFAULT 0;
ALTER TABLE file_patterns ADD COLUMN direct INTEGER NOT NULL DEFAULT 0;
ALTER TABLE file_links ADD COLUMN direct INTEGER NOT NULL DEFAULT 0;
-- What the entries which name both nodes ask for, as `named_ends_at` is their end.
ALTER TABLE file_links ADD COLUMN named_direct INTEGER NOT NULL DEFAULT 0;

ALTER TABLE links ADD COLUMN direct INTEGER NOT NULL DEFAULT 0;
-- Only where the Link outlasts its direct permits.
ALTER TABLE links ADD COLUMN direct_until INTEGER;
CREATE INDEX links_direct_until ON links (direct_until) WHERE direct_until IS NOT NULL;
