use std::net::IpAddr;

use crate::identity::caller::Proof;

/// With the hubs' secret, it names in hex the user on the socket of the standby that calls.
pub const LOCAL_USER_HEADER: &str = "smm-local-user";

/// Each request carries this.
#[derive(Clone, Debug)]
pub struct Connection {
    pub proof: Proof,
    /// `None` on the Unix socket. For IPv6 it is the /64, all of which one machine may have.
    pub origin: Option<IpAddr>,
    /// An operator's, whose requests never queue behind those of nodes and strangers.
    pub urgent: bool,
}
