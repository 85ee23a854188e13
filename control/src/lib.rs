//! `smm-control`: holds permits and blocks in SQLite, keeps the kernel equal to them, and serves the API.
//!
//! Imports run one way, from `api` through `commands` to `store`. `docs/architecture.md` has the map.

pub mod cli;
pub mod clock;
pub mod commands;
pub mod error;
pub mod failover;
pub mod flows;
pub mod hub;
pub mod identity;
pub mod leases;
pub mod reconcile;
pub mod settings;
pub mod store;

mod alone;
mod api;
mod backup;
mod counters;
mod diagnostics;
mod heap;
mod init;
mod join;
mod link_records;
mod listen;
mod lock;
mod notify;
mod serve;
mod views;
