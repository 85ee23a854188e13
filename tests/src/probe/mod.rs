//! Traffic between hosts, sent and judged inside this process.

mod connection;
mod icmp;
mod path;
mod stream;
mod tap;

pub use connection::{Connection, End};
pub use icmp::{icmp_error_about_arrives, icmp_error_arrives, ping};
pub use path::{Path, Protocol, expect_closed, expect_open};
pub use stream::{Direction, Stream};
