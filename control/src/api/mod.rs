//! The HTTP API. Handlers only translate: `commands` and `diagnostics` do the work.

pub mod browser;
pub mod metrics;
pub mod other_hubs;
pub mod relay;

mod agent;
mod answers;
mod assets;
mod audit_filter;
mod ca;
mod cascade;
mod connection;
mod console;
mod devices;
mod diagnostics;
mod direct_reports;
mod enrol;
mod grants;
mod guard;
mod history;
mod hubs;
mod journal;
mod keys;
mod leases;
mod links;
mod logins;
mod memory;
mod nodes;
mod notifications;
mod orders;
mod other_consoles;
mod permits;
mod policy;
mod preview;
mod problem;
mod query;
mod requests;
mod routes;
mod sso;
mod status;
mod wire;

pub use connection::Connection;
pub use routes::{document, router};
