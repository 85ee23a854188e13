//! The API over TLS: who may call what, and how it answers.

mod codes;
mod contract;
mod limits;
mod operators;
mod records;
mod roles;
