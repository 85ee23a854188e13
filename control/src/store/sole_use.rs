//! Keeps every hub away from a PostgreSQL database while a restore or a move fills it.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Runtime;
use tokio_postgres::Client;

use super::server::{RUNNING_LOCK, Server};

/// A control that has just been stopped may still hold the lock.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct SoleUse {
    client: Client,
    runtime: Runtime,
}

impl SoleUse {
    pub fn take(server: &Server) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(server.connect())?;
        let sql = format!(
            "SET lock_timeout = {}; SELECT pg_advisory_lock({RUNNING_LOCK})",
            PATIENCE.as_millis()
        );
        let locked = runtime.block_on(client.batch_execute(&sql)).ok();
        locked
            .with_context(|| format!("another hub uses {server}; stop smm-control on it first"))?;
        Ok(Self { client, runtime })
    }

    /// Whether no hub's data is in it.
    pub fn is_blank(&self) -> Result<bool> {
        let ask =
            |sql| self.runtime.block_on(self.client.query_one(sql, &[]))?.try_get::<_, bool>(0);
        Ok(ask("SELECT to_regclass('schema_version') IS NULL")?
            || ask("SELECT last_number('audit') = 0")?)
    }

    pub fn forget_hubs(&self) -> Result<()> {
        Ok(self.runtime.block_on(self.client.batch_execute("DROP TABLE IF EXISTS hub_lease"))?)
    }
}
