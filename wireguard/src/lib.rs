//! The `smm0` interface, for the hub and the agent: in the kernel if it can be, else `wireguard-go`.

pub mod device;

mod interface;
mod key;

pub use interface::Interface;
pub use key::PrivateKey;
