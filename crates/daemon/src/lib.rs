//! What every smm daemon needs from its host: settings, logs, notices to systemd, durable files,
//! netlink, nftables and the WireGuard interface.

pub mod barriers;
pub mod clock;
pub mod conntrack;
pub mod copies;
pub mod file;
pub mod flows;
pub mod netlink;
pub mod nftables;
pub mod reserved_file;
pub mod service;
pub mod settings;
pub mod wireguard;
