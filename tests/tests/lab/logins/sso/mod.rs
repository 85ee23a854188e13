//! Single sign-on, against a real provider on the hub's loopback.

mod endings;
mod roles;
mod scene;
mod signing_in;
