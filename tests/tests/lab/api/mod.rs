//! The API over TLS: who may call what, and how it answers.

mod codes;
mod contract;
mod endpoint;
mod limits;
mod memory;
mod operators;
mod questions;
mod records;
mod roles;
