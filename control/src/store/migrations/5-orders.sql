-- While set, the Link takes no new connection, and live ones end then.
ALTER TABLE policies ADD COLUMN drains_until INTEGER;
-- By the revision before the newest, for a rollback.
ALTER TABLE file_links ADD COLUMN was_wanted INTEGER NOT NULL DEFAULT 0;
-- An order was to check it, and has not.
ALTER TABLE file_links ADD COLUMN unchecked INTEGER NOT NULL DEFAULT 0;

-- Columns that hold an object are JSON. `orders` and `order_tasks` are what `order_log` adds up to.
CREATE TABLE orders (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    open       INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    head       TEXT NOT NULL
) STRICT;

CREATE INDEX orders_open ON orders (id) WHERE open;

CREATE TABLE order_stages (
    order_id INTEGER NOT NULL REFERENCES orders ON DELETE CASCADE,
    number   INTEGER NOT NULL,
    stage    TEXT NOT NULL,
    PRIMARY KEY (order_id, number)
) STRICT;

CREATE TABLE order_tasks (
    order_id INTEGER NOT NULL REFERENCES orders ON DELETE CASCADE,
    number   INTEGER NOT NULL,
    task     TEXT NOT NULL,
    PRIMARY KEY (order_id, number)
) STRICT;

CREATE TABLE order_log (
    order_id INTEGER NOT NULL REFERENCES orders ON DELETE CASCADE,
    sequence INTEGER NOT NULL,
    line     TEXT NOT NULL,
    entry    TEXT NOT NULL,
    PRIMARY KEY (order_id, sequence)
) STRICT;

-- The Links that an order adopted, as they were before.
CREATE TABLE order_adoptions (
    order_id INTEGER NOT NULL REFERENCES orders ON DELETE CASCADE,
    link     TEXT NOT NULL
) STRICT;

CREATE INDEX order_adoptions_order ON order_adoptions (order_id);
