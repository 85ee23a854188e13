//! P2, P3, P8, P10 and P11: a path that is closed stays closed, whatever else is wrong.

mod blocks;
mod clock;
mod failed_store;
mod finality;
mod flowtable;
mod lost_postgres;
mod lost_store;
mod priority;
mod survival;

use anyhow::Result;
use smm_lab::probe::Path;
use smm_lab::{Hub, eventually};

const DATABASE: &str = "/var/lib/smm/control/control.db";

#[track_caller]
fn expect_state(hub: &Hub, path: &Path, state: &str) -> Result<()> {
    eventually(&format!("`{path}` is {state}"), || {
        Ok(hub.policy(path).is_ok_and(|policy| policy["actualState"] == state))
    })
    .map(drop)
}

/// Waits until the database has taken over every cut.
#[track_caller]
fn expect_recorded(hub: &Hub) -> Result<()> {
    eventually("no cut waits", || {
        Ok(!hub.host.attempt("smm-firewall status")?.stdout.contains("cuts"))
    })
    .map(drop)
}
