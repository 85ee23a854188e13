//! `smm doctor`: what is wrong with the hub, and the fix for each fault.

pub mod firewalls;

mod checks;
mod machine;

pub use checks::checks;
pub use machine::UNITS;
