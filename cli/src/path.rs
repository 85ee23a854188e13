//! The operands that name Links.

use clap::Args;
use smm_api::LinkSet;
use smm_client::terminal::operands;
use smm_model::Invalid;
use smm_model::access::Pattern;

/// One Link, as a command names it.
#[derive(Args)]
pub struct Path {
    /// The node that connects, tag:NAME or '*'; or a whole Link in quotes: 'web -> db tcp/5432'
    source: String,
    /// The node that listens, tag:NAME, '*' or "hub"; db:5432 gives the port too
    target: Option<String>,
    /// The port that it listens on: 22, 53/udp, a service such as ssh, ping, all, or a range of over 1024
    port: Option<String>,
    /// UDP instead of TCP
    #[arg(long)]
    udp: bool,
}

/// A Link for each of several ports.
#[derive(Args)]
pub struct Paths {
    /// The node that connects, tag:NAME or '*'; or a whole Link in quotes: 'web -> db tcp/5432'
    source: String,
    /// The node that listens, tag:NAME, '*' or "hub"; db:5432 gives the ports too
    target: Option<String>,
    /// 22, 80,443, 8000-8009, 53/udp, a service such as ssh, ping or all; a range of over 1024 is one Link
    ports: Option<String>,
    /// UDP instead of TCP
    #[arg(long)]
    udp: bool,
}

impl Path {
    pub fn pattern(&self) -> Result<Pattern, Invalid> {
        operands::pattern(
            [&self.source].into_iter().chain(&self.target).chain(&self.port),
            self.udp,
        )
    }
}

impl Paths {
    /// At least one.
    pub fn patterns(&self) -> Result<Vec<Pattern>, Invalid> {
        self.set()?.0.patterns()
    }

    /// The Links, and whether exactly one was written.
    pub fn set(&self) -> Result<(LinkSet, bool), Invalid> {
        operands::links([&self.source].into_iter().chain(&self.target).chain(&self.ports), self.udp)
    }
}
