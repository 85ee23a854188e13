//! All of smm that runs as root on the hub: `smm-policy-helper` and `smm-firewall`.

pub mod firewall;
pub mod helper;

mod conntrack;
mod cut;
mod folder;
mod table;
