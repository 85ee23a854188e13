//! Several hubs on one PostgreSQL.

mod database_outage;
mod deposed;
mod following;
mod lagging_replica;
mod members;
mod operators;
pub mod scene;
mod takeover;
mod work;
