//! The WireGuard interfaces of the hub and the agent: in the kernel if they can be, else `wireguard-go`.

pub mod device;
pub mod port;

mod interface;
mod kernel;
mod key;
mod snapshot;
mod userspace;

pub use interface::{Interface, Route};
pub use key::PrivateKey;
