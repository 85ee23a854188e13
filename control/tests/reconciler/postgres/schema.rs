use std::collections::BTreeSet;

use smm_control::store::{Location, Server, Store, Witness};
use smm_lab_postgres::ScratchDatabase;

use crate::world::{Database, TestClock, World, key};

/// `rowid` is a column in PostgreSQL alone, and a boolean an integer in SQLite.
const IN_POSTGRES: &str = r#"
    WITH own AS (SELECT oid, relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
                 AND relname NOT IN ('schema_version', 'spent_numbers'))
    SELECT concat_ws(' ', relname, row_number() OVER (PARTITION BY relname ORDER BY attnum), attname,
               CASE WHEN atttypid IN ('int8'::regtype, 'bool'::regtype) THEN 'INTEGER' WHEN atttypid = 'bytea'::regtype THEN 'BLOB'
                    WHEN attcollation::regcollation = '"C"'::regcollation THEN 'TEXT' END, attnotnull::int)
    FROM own JOIN pg_attribute ON attrelid = oid WHERE attnum > 0 AND NOT attisdropped AND attname <> 'rowid'
    UNION ALL
    SELECT concat_ws(' ', relname, 'index', indisunique::int, (indpred IS NOT NULL)::int,
               (SELECT string_agg(coalesce(attname, '?'), ',' ORDER BY place)
                FROM unnest(indkey) WITH ORDINALITY AS part (number, place)
                LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number))
    FROM own JOIN pg_index ON indrelid = oid WHERE indexrelid::regclass::text NOT LIKE '%rowid%'
    UNION ALL
    SELECT concat_ws(' ', relname, 'references', confrelid::regclass, (confupdtype = 'c')::int, (confdeltype = 'c')::int)
    FROM own JOIN pg_constraint ON conrelid = own.oid AND contype = 'f'"#;
const IN_SQLITE: &str = r#"
    WITH own AS (SELECT name AS t FROM sqlite_schema WHERE type = 'table' AND name <> 'sqlite_sequence')
    SELECT concat_ws(' ', t, cid + 1, name, type, "notnull" OR pk > 0) FROM own, pragma_table_xinfo(t)
    UNION ALL
    SELECT concat_ws(' ', t, 'index', "unique", partial,
               (SELECT string_agg(coalesce(name, '?'), ',' ORDER BY seqno) FROM pragma_index_info(list.name)))
    FROM own, pragma_index_list(t) AS list
    UNION ALL
    SELECT concat_ws(' ', t, 'index 1 0', string_agg(name, ',' ORDER BY pk)) FROM own, pragma_table_info(t) WHERE pk GROUP BY t
    UNION ALL
    SELECT concat_ws(' ', t, 'references', "table", on_update = 'CASCADE', on_delete = 'CASCADE') FROM own, pragma_foreign_key_list(t)"#;

fn created() -> (ScratchDatabase, Server) {
    let database = ScratchDatabase::create().unwrap();
    let server = Server::parse(&database.url()).unwrap();
    drop(Store::open_postgres(&server, TestClock::new()).unwrap());
    (database, server)
}

fn refusal(world: &World) -> String {
    let witness = Witness::read(world.folder.path()).unwrap();
    format!("{:#}", Store::of_hub(world.folder.path(), witness, TestClock::new()).err().unwrap())
}

#[test]
fn both_databases_have_the_same_tables_columns_and_indexes() {
    let ((database, _), folder) = (created(), tempfile::tempdir().unwrap());
    drop(Store::open(folder.path(), TestClock::new()).unwrap());
    let file = rusqlite::Connection::open(folder.path().join("control.db")).unwrap();
    let mut statement = file.prepare(IN_SQLITE).unwrap();
    let lines = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
    let sqlite = BTreeSet::from_iter(lines.map(Result::unwrap));
    let postgres =
        BTreeSet::from_iter(database.sql(IN_POSTGRES).unwrap().lines().map(String::from));
    assert!(sqlite.len() > 300);
    assert_eq!(&sqlite ^ &postgres, BTreeSet::new());
    let version: u32 = file.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    assert_eq!(database.sql("TABLE schema_version").unwrap(), version.to_string());
}

#[test]
fn a_schema_from_a_newer_release_is_refused_untouched() {
    let world = World::on(Database::Postgres);
    world.sql("UPDATE schema_version SET version = 999");
    let state = || world.postgres().sql("TABLE schema_version; TABLE counters").unwrap();
    let before = state();
    assert!(refusal(&world).contains("from a newer smm (schema 999"), "{}", refusal(&world));
    assert_eq!(state(), before);
}

#[test]
fn a_database_that_has_been_emptied_is_refused_and_stays_empty() {
    let world = World::on(Database::Postgres);
    world.sql("DROP OWNED BY smm");
    assert!(refusal(&world).contains("is empty. Control opens nothing"), "{}", refusal(&world));
    assert_eq!(world.postgres().sql("SELECT to_regclass('audit') IS NULL").unwrap(), "t");
}

#[test]
fn a_database_that_has_gone_back_is_refused_in_each_transaction_and_at_the_next_start() {
    let world = World::on(Database::Postgres);
    world.open(&key("a:b:tcp:22"), None);
    world.sql("DELETE FROM audit WHERE sequence = (SELECT max(sequence) FROM audit); DELETE FROM spent_numbers");
    for failure in [world.store.read(|_| Ok(())), world.store.write(|_| Ok(()))] {
        assert!(failure.unwrap_err().detail.contains("is an older copy"));
    }
    assert!(refusal(&world).contains("is an older copy"), "{}", refusal(&world));
}

#[test]
fn a_standby_reads_and_cannot_write() {
    let (database, server) = created();
    database.sql("INSERT INTO counters VALUES ('count', 1)").unwrap();
    let store = Store::read_only(&Location::Postgres(server), TestClock::new()).unwrap();
    assert!(store.write(|db| db.set_counter("count", 2)).is_err());
    assert!(
        store.read(|db| db.set_counter("count", 2).and_then(|()| db.counter("count"))).is_err()
    );
    assert_eq!(store.read(|db| db.counter("count")).unwrap(), 1);
}

#[test]
fn a_standby_reads_no_schema_but_its_own_and_names_both() {
    let (database, server) = created();
    let own: u32 = database.sql("TABLE schema_version").unwrap().parse().unwrap();
    let store = Store::read_only(&Location::Postgres(server), TestClock::new()).unwrap();
    store.read(|db| db.nodes()).unwrap();
    for other in [own - 1, own + 1] {
        database.sql(&format!("UPDATE schema_version SET version = {other}")).unwrap();
        let error = store.read(|db| db.nodes()).unwrap_err().detail;
        assert!(
            error.ends_with(&format!("schema {other}, and this smm reads schema {own}")),
            "{error}"
        );
    }
}
