//! The nodes and Links that a command is given, as the API takes them.

use smm_api::LinkSet;
use smm_model::operands;
pub use smm_model::operands::{link, node, target};
use smm_model::{Invalid, LinkKey};

/// As [`operands::links`].
pub fn links<'a>(
    words: impl IntoIterator<Item = &'a String>,
    udp: bool,
) -> Result<(LinkSet, bool), Invalid> {
    let (keys, is_single) = operands::links(words, udp)?;
    let (first, ports) = (&keys[0], keys.iter().map(LinkKey::port).collect());
    let (source_node_id, target_node_id) = (first.source().clone(), first.target().clone());
    Ok((LinkSet { source_node_id, target_node_id, protocol: first.protocol(), ports }, is_single))
}
