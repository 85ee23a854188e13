//! What every smm daemon needs from its host: settings, logs, notices to systemd, durable files and
//! the WireGuard interface.

pub mod barriers;
pub mod clock;
pub mod file;
pub mod service;
pub mod settings;
pub mod wireguard;

mod reserved_file;
