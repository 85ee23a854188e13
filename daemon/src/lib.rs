//! What every smm daemon needs from its host: logs, notices to systemd, and durable files.

pub mod file;
pub mod service;
