//! Several hubs on one PostgreSQL.

mod database_outage;
mod deposed;
mod finality;
mod following;
mod lagging_replica;
mod members;
mod operators;
mod root_orders;
pub mod scene;
mod takeover;
mod work;
