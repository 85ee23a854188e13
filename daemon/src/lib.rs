//! What every smm daemon needs from its host: settings, logs, notices to systemd, and durable files.

pub mod barriers;
pub mod clock;
pub mod file;
pub mod service;
pub mod settings;

mod reserved_file;
