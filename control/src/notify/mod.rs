//! Tells webhooks of events. It reads events once they are stored, so no change waits for a receiver.

pub mod delivery;
pub mod message;
pub mod retry;
pub mod webhook;
