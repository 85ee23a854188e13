//! What is measured. A row is a function that gives lines of the table, and an entry in [`ROWS`].

mod agents;
mod busy;
mod changes;
mod console;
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

pub const LAST_OF_LARGEST_HUB: &str = "reconnect";

type Row = fn(&Bench) -> Result<Vec<Line>>;

/// The rows of the largest hub come first, as it is closed after them. `memory` comes late, so that control's peak covers the rows before it. `leases` comes last, as it
/// leaves the large hub with direct Links.
pub const ROWS: &[(&str, Row)] = &[
    ("apply", changes::apply),
    ("disable-most", |bench| changes::disable_and_add(bench, bench.size.most_links)),
    ("connect", packets::connect),
    ("reconnect", agents::reconnect),
    ("pass", passes::beside_listing),
    ("status", passes::beside_status_calls),
    ("history", passes::over_history),
    ("disable", |bench| changes::disable_and_add(bench, bench.size.links[2])),
    ("postgres", postgres::beside_sqlite),
    ("busy", busy::disable),
    ("flush", changes::flush),
    ("plan", plans::plan),
    ("throughput", packets::throughput),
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
    ("console", console::first_view),
    ("metrics", agents::metrics_growth),
    ("requests", requests::memory),
    ("memory", footprint::memory),
    ("idle", footprint::idle),
    ("leases", leases::controls_work),
];
