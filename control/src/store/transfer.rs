//! Copies every row from one kind of database to the other, and checks that none was lost.

use ring::digest::{self, SHA256};
use rusqlite::types::Value;

use super::database::{Db, Engine};
use super::row::Columns;
use super::values::Row;
use crate::error::{Error, Result};

/// Their numbers are never given again.
const NUMBERED: [&str; 3] = ["audit", "events", "orders"];
/// The order in which their rows were inserted counts.
const ORDERED: [&str; 2] = ["blocks", "codes"];

/// Each after those that it refers to, with the columns that are not generated.
const TABLES: &str = "
    WITH RECURSIVE depths (name, depth) AS (
        SELECT name, 0 FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'
        UNION SELECT child.name, depth + 1 FROM depths, sqlite_schema AS child, pragma_foreign_key_list(child.name) AS key
              WHERE child.type = 'table' AND key.\"table\" = depths.name)
    SELECT name, (SELECT json_group_array(name) FROM pragma_table_info(depths.name))
    FROM depths GROUP BY name ORDER BY max(depth), name";

struct Table {
    name: String,
    columns: Vec<String>,
}

/// Of a table's rows, in any order.
#[derive(Default, PartialEq, Eq)]
struct Sum {
    rows: u64,
    hashes: u128,
}

impl Db<'_> {
    /// Replaces all that this one holds. One of the two is SQLite. Gives the number of rows.
    pub fn fill_from(&self, source: &Db<'_>) -> Result<u64> {
        let sqlite = if matches!(self.engine, Engine::Sqlite(_)) { self } else { source };
        let read = |row: &Row<'_>| Ok(Table { name: row.get(0)?, columns: row.json(1)? });
        let tables = sqlite.all(TABLES, [], read)?;
        for db in [self, source] {
            if let Engine::Postgres(transaction) = db.engine {
                transaction.lift_time_limit()?;
            }
        }
        tables.iter().rev().try_for_each(|it| self.run(&format!("DELETE FROM {}", it.name), []))?;
        let mut rows = 0;
        for table in &tables {
            let insert = table.insert();
            let copied = table.sum(source, |values| self.run(&insert, values))?;
            if table.sum(self, |_| Ok(()))? != copied {
                return Err(Error::internal(format!(
                    "the copy of the table {} differs",
                    table.name
                )));
            }
            rows += copied.rows;
        }
        NUMBERED.iter().try_for_each(|it| self.number_after(it, source.last_number(it)?))?;
        Ok(rows)
    }
}

impl Table {
    fn insert(&self) -> String {
        let places = vec!["?"; self.columns.len()].join(", ");
        format!("INSERT INTO {} ({}) VALUES ({places})", self.name, self.columns.join(", "))
    }

    /// Hands each row on as it is read.
    fn sum(&self, db: &Db<'_>, mut each: impl FnMut(Vec<Value>) -> Result<()>) -> Result<Sum> {
        let (mut sum, is_ordered) = (Sum::default(), ORDERED.contains(&&*self.name));
        let order = if is_ordered { " ORDER BY rowid" } else { "" };
        db.scan(
            &format!("SELECT {} FROM {}{order}", self.columns.join(", "), self.name),
            [],
            |row| {
                let values = (0..self.columns.len()).map(|column| row.get::<Value>(column));
                let values = values.collect::<rusqlite::Result<Vec<_>>>()?;
                let text = format!("{:?} {values:?}", is_ordered.then_some(sum.rows));
                let hash = digest::digest(&SHA256, text.as_bytes()).as_ref().first_chunk().copied();
                sum.hashes = sum.hashes.wrapping_add(u128::from_be_bytes(hash.unwrap_or_default()));
                sum.rows += 1;
                each(values).map(|()| true)
            },
        )?;
        Ok(sum)
    }
}
