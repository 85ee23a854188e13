//! The real engine and a real database, against an imagined kernel and a clock that only tests move.

mod access_history;
mod clock;
mod direct;
mod direct_reports;
mod flows;
mod histories;
mod leases;
mod marker;
mod model;
mod postgres;
mod priority;
mod requests;
mod store;
mod world;
