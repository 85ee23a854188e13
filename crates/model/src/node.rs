use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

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
        name.to_ascii_lowercase().parse()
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
            Invalid("invalid public key: give the 44 characters that `wg pubkey` prints".into())
        })
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(self.0))
    }
}

serde_as_text!(PublicKey, PublicKey::from_str);
