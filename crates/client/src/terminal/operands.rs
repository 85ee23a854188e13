//! The nodes and Links that a command is given, as the API takes them.

use smm_api::LinkSet;
use smm_model::Invalid;
use smm_model::access::Pattern;
use smm_model::operands;
pub use smm_model::operands::{link, node, pattern, selector, target};

/// As [`operands::links`]. With a tag or `*`, it is never a single Link.
pub fn links<'a>(
    words: impl IntoIterator<Item = &'a String>,
    udp: bool,
) -> Result<(LinkSet, bool), Invalid> {
    let (patterns, is_single) = operands::links(words, udp)?;
    let is_single = is_single && !patterns.iter().any(Pattern::has_selector);
    Ok((LinkSet::of(&patterns).ok_or_else(|| Invalid("no port was given".into()))?, is_single))
}
