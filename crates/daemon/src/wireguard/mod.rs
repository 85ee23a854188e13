//! The `smm0` interface, for the hub and the agent: in the kernel if it can be, else `wireguard-go`.

pub mod device;
pub mod port;

mod interface;
mod kernel;
mod key;
mod snapshot;
mod userspace;

pub use interface::{Interface, Route};
pub use key::PrivateKey;
