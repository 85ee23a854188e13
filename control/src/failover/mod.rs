//! Which of a mesh's hubs is active, and what each tells the others.

mod handle;

pub use handle::Failover;
