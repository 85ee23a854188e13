//! `smm request` and `smm grant`

pub mod grants;
pub mod requests;
