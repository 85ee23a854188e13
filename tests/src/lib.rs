//! A hub and its nodes in throwaway namespaces, built from the real programs.
//!
//! A lab needs root and leaves the machine's own network, users and files as they were. Any number
//! can run at once. Besides a POSIX shell and its usual tools it runs `ip`, `nft`, `wg`, `sudo`,
//! `curl`, `openssl`, `age`, `tinyproxy`, libfaketime and, where the kernel has no WireGuard, `wireguard-go`.
//! `SMM_BIN_DIR` names the folder of the smm programs; by default it is the cargo output folder that
//! the running program came from. `SMM_NFT_DIR` names a folder with another `nft` and its libraries.

mod agent;
pub mod api;
pub mod clock;
mod host;
mod host_files;
mod hub;
mod lab;
mod node;
mod postgres;
pub mod probe;
mod process;
mod programs;
pub mod provider;
pub mod receiver;
mod ruleset;
mod spy;
mod standby;
pub mod tab;
mod thread;
mod tunnel;
mod underlay;
mod user_namespace;
mod wait;

pub use agent::Agent;
pub use host::Host;
pub use hub::{CONTROL_USER, Hub, MARKER, NODES_FILE};
pub use lab::{HUB_NAME, Lab};
pub use node::Node;
pub use postgres::{FrozenPostgres, Postgres};
pub use process::{Daemon, Frozen, Outcome};
pub use programs::HELPER;
pub use ruleset::TABLE;
pub use spy::Spy;
pub use tunnel::forward;
pub use underlay::Underlay;
pub use wait::{PATIENCE, eventually, sleep_until, slowed};
