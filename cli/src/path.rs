use clap::Args;
use smm_model::{Invalid, LinkKey, NodeId, Port, Protocol};

/// One Link, as a command names it.
#[derive(Args)]
pub struct Path {
    /// The node that connects
    #[arg(value_parser = NodeId::from_name)]
    source: NodeId,
    /// The node that listens, or "hub"
    #[arg(value_parser = NodeId::from_name)]
    target: NodeId,
    /// The port that it listens on
    port: Port,
    /// UDP instead of TCP
    #[arg(long)]
    udp: bool,
}

impl Path {
    pub fn key(&self) -> Result<LinkKey, Invalid> {
        let protocol = if self.udp { Protocol::Udp } else { Protocol::Tcp };
        LinkKey::new(self.source.clone(), self.target.clone(), protocol, self.port)
    }
}
