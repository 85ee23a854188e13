//! Several hubs on one PostgreSQL.

mod database_outage;
mod deposed;
mod finality;
mod members;
mod root_orders;
pub mod scene;
mod takeover;
