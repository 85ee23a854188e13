//! Operators' logins over time: devices, rotation, warnings, and single sign-on.

pub mod desk;
mod devices;
mod expiry;
mod rotation;
mod sso;
