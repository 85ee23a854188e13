//! Which of a mesh's hubs is active, and what each tells the others.

mod fence;
mod handle;

pub use fence::{Fence, FenceOrder};
pub use handle::Failover;
