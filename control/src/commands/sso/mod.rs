//! Single sign-on: its provider and roles, and the people who come in by it.

pub mod people;
pub mod restore;
pub mod settings;
pub mod sign_in;
