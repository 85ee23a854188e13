use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::text::may_be_key;
use crate::{Invalid, serde_as_text};

/// A node's name. At 56 characters, two of them still fit the 128 bytes of an nft comment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "schema", schema(value_type = String, example = "home"))]
pub struct NodeId(Box<str>);

/// A WireGuard public key. Its text is base64, as `wg pubkey` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "schema", schema(value_type = String))]
pub struct PublicKey([u8; 32]);

impl NodeId {
    /// The reserved name of the hub itself.
    pub fn hub() -> Self {
        Self("hub".into())
    }

    /// Reads a name as a person types it, in any letter case. `parse` takes the exact form only.
    pub fn from_name(name: &str) -> Result<Self, Invalid> {
        let lower = name.to_ascii_lowercase();
        lower.parse().map_err(|invalid: Invalid| match name {
            _ if may_be_key(name) => Invalid("invalid name: this is a key, not a name".into()),
            _ if name.parse::<IpAddr>().is_ok() => {
                Invalid::new("name", name, "give the node's name, not its address")
            }
            _ => invalid.suggest(nearest_name(&lower)),
        })
    }

    pub fn is_hub(&self) -> bool {
        self.as_str() == "hub"
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for NodeId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let valid = (1..=56).contains(&text.len())
            && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !text.starts_with('-')
            && !text.ends_with('-');
        let rule = "use 1 to 56 of a-z, 0-9 and -, with a letter or digit first and last";
        valid.then(|| Self(text.into())).ok_or_else(|| Invalid::new("name", text, rule))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(NodeId, NodeId::from_name);

impl PublicKey {
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl FromStr for PublicKey {
    type Err = Invalid;

    // The message does not repeat the text, which may be a private key pasted by mistake.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let bytes = STANDARD.decode(text).ok().and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
        bytes.filter(|bytes| *bytes != [0; 32]).map(Self).ok_or_else(|| {
            let slip = key_slip(text).map(|slip| format!("; {slip}")).unwrap_or_default();
            Invalid(format!(
                "invalid public key: give the 44 characters that `wg pubkey` prints{slip}"
            ))
        })
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(self.0))
    }
}

serde_as_text!(PublicKey, PublicKey::from_str);

/// The first label of a host name, with `-` for what a name cannot have.
fn nearest_name(text: &str) -> Option<String> {
    let host = text.rsplit('@').next()?.split(['.', ':']).find(|label| !label.is_empty())?;
    let words = host.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = Vec::from_iter(words).join("-").chars().take(56).collect();
    name.trim_end_matches('-').parse::<NodeId>().ok().map(|name| name.to_string())
}

/// What is wrong with a key, in words that give none of it away.
fn key_slip(text: &str) -> Option<&'static str> {
    Some(match text {
        _ if text.contains("PrivateKey") || text.contains("PRIVATE") => {
            "this is a private key, which stays on its node"
        }
        _ if text.starts_with("ssh-") => "this is an SSH key, and WireGuard has its own",
        _ if may_be_key(&format!("{text}=")) => "the = at its end is missing",
        _ if text.len() == 64 && text.bytes().all(|b| b.is_ascii_hexdigit()) => {
            "this one is in hex, which `xxd -r -p | base64` converts"
        }
        _ if may_be_key(text) => return None,
        _ if text.split([' ', '"', '\'']).any(may_be_key) => "leave out what is around the key",
        _ if may_be_key(&text.replace('-', "+").replace('_', "/")) => "write + for -, and / for _",
        _ if text.contains('.') => "for a key in a file, write \"$(cat FILE)\"",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "CQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQk=";

    #[test]
    fn a_host_name_is_refused_with_the_name_that_would_work() {
        for (typed, meant) in
            [("DB_1", "db-1"), ("web.example.com", "web"), ("root@db", "db"), ("-a b-", "a-b")]
        {
            let message = NodeId::from_name(typed).unwrap_err().0;
            assert!(message.ends_with(&format!("did you mean \"{meant}\"?")), "{message}");
        }
    }

    #[test]
    fn a_slip_in_a_key_is_named_and_the_key_is_not() {
        for (typed, slip) in [
            (KEY[..43].to_owned(), "= at its end"),
            (format!("PublicKey = {KEY}"), "around the key"),
            (format!("PrivateKey = {KEY}"), "private key"),
            ("09".repeat(32), "hex"),
            ("smm0.pub".into(), "cat FILE"),
        ] {
            let message = typed.parse::<PublicKey>().unwrap_err().0;
            assert!(message.contains(slip) && !message.contains(&typed[..8]), "{message}");
        }
    }
}
