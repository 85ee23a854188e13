//! What is measured. A row is a function that gives lines of the table, and an entry in [`ROWS`].

mod agents;
mod busy;
mod changes;
mod direct;
mod failover;
mod fleets;
mod footprint;
mod history;
mod leases;
mod packets;
mod passes;
mod plans;
mod postgres;
mod requests;

use anyhow::Result;

use crate::Bench;
use crate::report::Line;

type Row = fn(&Bench) -> Result<Vec<Line>>;

/// `memory` comes late, so that control's peak covers the rows before it. `leases` comes last, as it
/// leaves the large hub with direct Links.
pub const ROWS: &[(&str, Row)] = &[
    ("pass", passes::beside_listing),
    ("status", passes::beside_status_calls),
    ("history", passes::over_history),
    ("disable", changes::disable),
    ("postgres", postgres::beside_sqlite),
    ("busy", busy::disable),
    ("add", changes::add),
    ("flush", changes::flush),
    ("plan", plans::plan),
    ("throughput", packets::throughput),
    ("connect", packets::connect),
    ("denied", packets::denied),
    ("detour", direct::gaps),
    ("direct-disable", direct::disable),
    ("direct", direct::throughput),
    ("direct-peers", leases::agents_memory),
    ("failover", failover::gaps),
    ("flows", history::flows),
    ("access", history::access),
    ("heartbeats", agents::heartbeats),
    ("joins", fleets::joins),
    ("tag", fleets::tag),
    ("churn", fleets::churn),
    ("metrics", agents::metrics_growth),
    ("requests", requests::memory),
    ("memory", footprint::memory),
    ("idle", footprint::idle),
    ("leases", leases::controls_work),
];
