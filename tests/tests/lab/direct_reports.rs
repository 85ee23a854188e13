//! Usage, `flows` and `denied` stay whole when traffic leaves the hub.

mod denied;
mod flow_gaps;
mod flows;
mod meter;
mod usage;
