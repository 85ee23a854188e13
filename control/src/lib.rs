//! `smm-control`: holds policy in SQLite, keeps the kernel equal to it, and serves the API.

pub mod access;
pub mod cli;
pub mod clock;
pub mod error;
pub mod identity;
pub mod links;
pub mod nodes;
pub mod policy;
pub mod reconcile;
pub mod settings;
pub mod store;

mod api;
mod backup;
mod closing;
mod console;
mod doctor;
mod heap;
mod hub;
mod init;
mod listen;
mod monitor;
mod orders;
mod serve;
mod sight;
