//! Permits and blocks decide what is open, however the features that make them are combined.

mod applies;
mod blocks;
mod drains;
mod grants;
mod logins;
mod permits;
mod plans;
mod restores;
pub mod steps;
