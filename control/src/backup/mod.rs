//! `smm-control backup`, `restore` and `store move`, which run as root.
//!
//! Control's user owns the data folder and may have planted links in it, so root goes in only with
//! that user's rights. All else that root touches must be root's alone.

pub mod create;
pub mod moving;
pub mod restore;

mod archive;
mod audit;
mod comparison;
mod contents;
mod destination;
mod encryption;
mod workspace;
