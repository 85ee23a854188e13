//! Questions about the past: who could reach a node, and who did.

pub mod access;

mod question;
