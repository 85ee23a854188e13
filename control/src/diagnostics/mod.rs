//! Questions about the hub, whose answers draw on more than the store. None changes anything.

pub mod ca;
pub mod denied;
pub mod doctor;
pub mod gauges;
pub mod history;
pub mod hubs;
pub mod links;
pub mod nodes;
pub mod notifications;
pub mod paths;
pub mod status;
pub mod why;

mod address_holders;
mod credentials;
mod direct_targets;
