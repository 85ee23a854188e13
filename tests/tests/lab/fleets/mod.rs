//! Tags, keys, wide ports, resources and CI identity.

mod ci;
pub mod guide;
mod keys;
mod resources;
mod tags;
mod wide;
