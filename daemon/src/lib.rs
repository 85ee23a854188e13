//! What every smm daemon needs from its host: settings, logs, notices to systemd, and durable files.

pub mod file;
pub mod service;
pub mod settings;
