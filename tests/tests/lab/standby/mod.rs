//! Several hubs on one PostgreSQL.

mod database_outage;
mod deposed;
mod members;
pub mod scene;
mod takeover;
