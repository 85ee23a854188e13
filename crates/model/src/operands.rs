//! How every command reads the nodes and the Links that it is given.

use crate::access::{Pattern, Selector};
use crate::{Invalid, LinkKey, NodeId};

use super::typed_service::{TypedService, only_one};

/// A node's name in any letter case, with or without the `.smm` of its host name.
pub fn node(text: &str) -> Result<NodeId, Invalid> {
    let host = text.strip_suffix('.').unwrap_or(text);
    match host.rsplit_once('.') {
        Some((name, domain)) if domain.eq_ignore_ascii_case("smm") => NodeId::from_name(name),
        _ => NodeId::from_name(text),
    }
}

/// As [`node`], or `tag:NAME` or `*`.
pub fn selector(text: &str) -> Result<Selector, Invalid> {
    if text == "*" || text.contains(':') { text.parse() } else { node(text).map(Selector::Node) }
}

/// Reads `a b 22`, `a b:22` or `a -> b tcp/22`, in one word or several. Also says whether exactly
/// one port was written.
pub fn links<'a>(
    words: impl IntoIterator<Item = &'a String>,
    udp: bool,
) -> Result<(Vec<Pattern>, bool), Invalid> {
    let text = joined(words)?;
    let (source, rest) = text.split_once(' ').unwrap_or((&text, ""));
    if rest.is_empty() || split_name(source).1.is_some() {
        return Err(Invalid("name a Link as <SOURCE> <TARGET> <PORTS>, like `web db 5432`".into()));
    }
    let source = selector(source)?;
    let (target, service) = split_target(rest)?;
    let pattern = |service| Pattern::new(source.clone(), target.clone(), service);
    Ok((
        service.services(udp)?.into_iter().map(pattern).collect::<Result<_, _>>()?,
        service.ports.is_single,
    ))
}

/// As [`links`], for a command that takes one port.
pub fn pattern<'a>(
    words: impl IntoIterator<Item = &'a String>,
    udp: bool,
) -> Result<Pattern, Invalid> {
    only_one(&links(words, udp)?.0)
}

/// As [`pattern`], for a command that takes the nodes by name alone.
pub fn link<'a>(
    words: impl IntoIterator<Item = &'a String>,
    udp: bool,
) -> Result<LinkKey, Invalid> {
    pattern(words, udp)?.link().ok_or_else(by_name)
}

/// Reads the far end of a Link: `b 22`, `b:22` or `b tcp/22`.
pub fn target<'a>(
    words: impl IntoIterator<Item = &'a String>,
) -> Result<(NodeId, TypedService), Invalid> {
    let (target, service) = split_target(&joined(words)?)?;
    Ok((target.node().cloned().ok_or_else(by_name)?, service))
}

fn by_name() -> Invalid {
    Invalid("this command takes nodes by name, and no tag or *".into())
}

/// At the first space or colon that is no part of `tag:NAME`.
fn split_name(text: &str) -> (&str, Option<&str>) {
    let is_tag = text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("tag:"));
    match text.match_indices([' ', ':']).nth(is_tag.into()) {
        Some((at, _)) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

fn split_target(text: &str) -> Result<(Selector, TypedService), Invalid> {
    let (name, ports) = split_name(text);
    let (target, ports) = (selector(name)?, ports.unwrap_or_default());
    if ports.is_empty() {
        return Err(Invalid(format!(
            "<PORTS> must follow the target, like `{target} 22` or `{target}:ssh`"
        )));
    }
    Ok((target, ports.parse()?))
}

/// The words with one space between them, and no arrow.
fn joined<'a>(words: impl IntoIterator<Item = &'a String>) -> Result<String, Invalid> {
    let words = Vec::from_iter(words.into_iter().map(String::as_str));
    if words.iter().take(2).any(|word| *word == "-") {
        return Err(Invalid(
            "the shell took the arrow for a redirection, and wrote a file named like the target; \
             put the Link in quotes, like 'web -> db tcp/5432', or leave the arrow out"
                .into(),
        ));
    }
    let text = words.join(" ").replace("->", " ").replace('→', " ");
    Ok(Vec::from_iter(text.split_whitespace()).join(" "))
}
