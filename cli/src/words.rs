//! Wording that several commands share.

use std::fmt::Display;

use smm_client::terminal::lifetime::roughly;
use smm_model::{NodeId, PortRange, Protocol, Time, ports};

const MOST_NAMES: usize = 20;

/// `None` for no names. Of very many, the rest are counted.
pub fn names(all: &[NodeId]) -> Option<String> {
    let (shown, rest) = all.split_at(all.len().min(MOST_NAMES));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    listed(shown).map(|shown| shown + &more)
}

/// All of them, or `None` if there is none.
pub fn listed(all: impl IntoIterator<Item = impl Display>) -> Option<String> {
    all.into_iter().map(|it| it.to_string()).reduce(|all, next| format!("{all}, {next}"))
}

/// Such as `tcp/80,443`, `udp/30000-32767` or `ping`.
pub fn service(protocol: Protocol, all: impl IntoIterator<Item = PortRange>) -> String {
    match protocol.has_ports() {
        true => format!("{protocol}/{}", ports::spell(all)),
        false => protocol.to_string(),
    }
}

pub fn ago(time: Time) -> String {
    format!("{} ago", roughly(Time::now().since(time)))
}
