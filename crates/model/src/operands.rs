//! How every command reads the nodes and the Links that it is given.

use crate::{Invalid, LinkKey, NodeId};

use super::service::{Service, only_one};

/// A node's name in any letter case, with or without the `.smm` of its host name.
pub fn node(text: &str) -> Result<NodeId, Invalid> {
    let host = text.strip_suffix('.').unwrap_or(text);
    match host.rsplit_once('.') {
        Some((name, domain)) if domain.eq_ignore_ascii_case("smm") => NodeId::from_name(name),
        _ => NodeId::from_name(text),
    }
}

/// Reads `a b 22`, `a b:22` or `a -> b tcp/22`, in one word or several. Also says whether exactly
/// one port was written.
pub fn links<'a>(
    words: impl IntoIterator<Item = &'a String>,
    udp: bool,
) -> Result<(Vec<LinkKey>, bool), Invalid> {
    let text = joined(words)?;
    let (source, rest) = text.split_once(' ').unwrap_or((&text, ""));
    if rest.is_empty() || source.contains(':') {
        return Err(Invalid("name a Link as <SOURCE> <TARGET> <PORTS>, like `web db 5432`".into()));
    }
    let source = node(source)?;
    let (target, service) = split_target(rest)?;
    let protocol = service.protocol(udp)?;
    let key = |port: &_| LinkKey::new(source.clone(), target.clone(), protocol, *port);
    Ok((service.ports.list.iter().map(key).collect::<Result<_, _>>()?, service.ports.is_single))
}

/// As [`links`], for a command that takes one.
pub fn link<'a>(
    words: impl IntoIterator<Item = &'a String>,
    udp: bool,
) -> Result<LinkKey, Invalid> {
    only_one(&links(words, udp)?.0)
}

/// Reads the far end of a Link: `b 22`, `b:22` or `b tcp/22`.
pub fn target<'a>(
    words: impl IntoIterator<Item = &'a String>,
) -> Result<(NodeId, Service), Invalid> {
    split_target(&joined(words)?)
}

fn split_target(text: &str) -> Result<(NodeId, Service), Invalid> {
    let (name, ports) = text.split_once([' ', ':']).unwrap_or((text, ""));
    let target = node(name)?;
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
