//! Change orders and their logs.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::to_string;
use smm_api::{LogLine, Order, OrderHead};
use smm_orders::log::Entry;
use smm_orders::log::Transition::{ClosingTheRest, Created, RollingBack};

use smm_model::NodeId;

use super::database::Db;
use super::row::Columns;
use super::values::Params;
use crate::error::{Error, Kind, Result};

impl Db<'_> {
    pub fn next_order_id(&self) -> Result<u64> {
        Ok(self.last_number("orders")? + 1)
    }

    /// Newest first.
    pub fn order_heads(&self, before: Option<u64>, limit: u32) -> Result<Vec<OrderHead>> {
        let sql = "SELECT head FROM orders WHERE id < ?1 ORDER BY id DESC LIMIT ?2";
        self.objects(sql, (before.map_or(i64::MAX, signed), limit))
    }

    pub fn open_orders(&self) -> Result<Vec<OrderHead>> {
        self.objects("SELECT head FROM orders WHERE open ORDER BY id", [])
    }

    pub fn apply_under_way(&self) -> Result<Option<u64>> {
        Ok(self.open_orders()?.iter().find(|order| order.revision.is_some()).map(|order| order.id))
    }

    pub fn apply_under_way_of(&self, file: &NodeId) -> Result<Option<u64>> {
        let newest = self.newest_revision(file)?;
        // A rollback has made another revision the newest.
        let own = [newest, self.revision_before(newest)?];
        Ok(self
            .open_orders()?
            .iter()
            .find(|it| it.revision.is_some_and(|number| own.contains(&number)))
            .map(|it| it.id))
    }

    pub fn order_head(&self, id: u64) -> Result<OrderHead> {
        self.objects("SELECT head FROM orders WHERE id = ?1", [signed(id)])?.pop().ok_or_else(
            || {
                Error::new(Kind::UnknownOrder, format!("there is no change order {id}"))
                    .hint("`smm change list` shows them all")
            },
        )
    }

    pub fn order(&self, id: u64) -> Result<Order> {
        Ok(Order {
            head: self.order_head(id)?,
            stages: self.objects(
                "SELECT stage FROM order_stages WHERE order_id = ?1 ORDER BY number",
                [id],
            )?,
            tasks: self.objects(
                "SELECT task FROM order_tasks WHERE order_id = ?1 ORDER BY number",
                [id],
            )?,
        })
    }

    pub fn order_lines(&self, id: u64, after: u64, limit: u32) -> Result<Vec<LogLine>> {
        let sql = "SELECT line FROM order_log WHERE order_id = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3";
        self.objects(sql, (self.order_head(id)?.id, signed(after), limit))
    }

    /// Appends to an order's log, and stores the parts of it that those entries changed.
    pub fn save_order(&self, order: &Order, log: &[(u64, Entry, LogLine)]) -> Result<()> {
        let (head, id) = (&order.head, order.head.id);
        let sql = "INSERT INTO orders VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET open = ?2, updated_at = ?3, head = ?4";
        self.run(sql, (id, !head.state.is_over(), head.updated_at.millis(), to_string(head)?))?;
        let (mut stages, mut tasks) = (0..0, BTreeSet::new());
        for (_, entry, line) in log {
            // The key refuses a second line for one version.
            self.run(
                "INSERT INTO order_log VALUES (?, ?, ?, ?)",
                (id, line.sequence, to_string(line)?, to_string(entry)?),
            )?;
            tasks.extend(line.task);
            if matches!(entry.transition, Created(_) | ClosingTheRest { .. } | RollingBack { .. }) {
                stages = 0..order.stages.len();
                tasks.extend(0..order.tasks.len());
            }
        }
        for at in stages {
            self.run(
                "INSERT INTO order_stages VALUES (?, ?, ?) ON CONFLICT (order_id, number) DO UPDATE SET stage = ?3",
                (id, at, to_string(&order.stages[at])?),
            )?;
        }
        for at in tasks {
            self.run(
                "INSERT INTO order_tasks VALUES (?, ?, ?) ON CONFLICT (order_id, number) DO UPDATE SET task = ?3",
                (id, at, to_string(&order.tasks[at])?),
            )?;
        }
        Ok(())
    }

    fn objects<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>> {
        self.all(sql, values, |row| row.json(0))
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
