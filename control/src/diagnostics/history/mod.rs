//! Questions about the past: who could reach a node, and who did.

pub mod access;
pub mod flows;

mod question;
