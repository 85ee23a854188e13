//! Traffic between hosts, sent and judged inside this process.

mod icmp;
mod path;
mod stream;
mod tap;

pub use icmp::{icmp_error_arrives, ping};
pub use path::{Path, Protocol, expect_closed, expect_open};
pub use stream::{Direction, Stream};
