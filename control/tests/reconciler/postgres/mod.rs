//! The store on a real PostgreSQL.

mod every_query;
mod outages;
mod relay;
mod round_trips;
mod schema;
mod tour;
