//! Direct paths: traffic leaves the hub, and the off switch stays.

mod endings;
mod finality;
mod hostile;
mod hosts;
mod leases;
mod moving;
mod paths;
pub mod scene;
