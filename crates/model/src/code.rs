//! The codes that a person pastes: a prefix, and the base64url of `NAME=value` lines.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use crate::mesh::Network;
use crate::{Invalid, NodeId};

/// The most text that is read as a code.
pub const MAX_CODE: usize = 16 * 1024;

/// It has no `Debug` or `Display`, and no error repeats it, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Code {
    pub kind: CodeKind,
    /// Of the node, the login or the key.
    pub name: NodeId,
    /// Empty in a hub's code.
    pub token: String,
    /// Such as `https://hub.example.com:7443`.
    pub url: String,
    /// Of the hubs that were standbys when the code was made.
    pub other_urls: Vec<String>,
    /// The hub's CA certificate, in DER.
    pub authority: Vec<u8>,
    /// The mesh, so that an overlap is found before the code is spent. A login's code has none.
    pub network: Option<Network>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum CodeKind {
    Node,
    /// For an operator or an automation.
    Device,
    /// It enrols many machines, each under a name of its own.
    Key,
    /// No secret: it tells a CI job where the hub is.
    Hub,
    /// For a machine that is to be a standby hub.
    Standby,
}

impl CodeKind {
    /// Its prefix, and the field that holds its name.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Node => ("SMMNODE1-", "NODE"),
            Self::Device => ("SMMDEV1-", "DEVICE"),
            Self::Key => ("SMMKEY1-", "KEY"),
            Self::Hub => ("SMMHUB1-", "HUB"),
            Self::Standby => ("SMMSTANDBY1-", "STANDBY"),
        }
    }
}

impl Code {
    pub fn encode(&self) -> String {
        let (Self { name, token, url, .. }, (prefix, field)) = (self, self.kind.words());
        let mut last =
            self.network.map(|network| format!("NETWORK={network}\n")).unwrap_or_default();
        if !self.other_urls.is_empty() {
            last += &format!("OTHER_URLS={}\n", self.other_urls.join(","));
        }
        let authority = STANDARD.encode(&self.authority);
        let lines =
            format!("VERSION=1\n{field}={name}\nTOKEN={token}\nURL={url}\n{last}CA={authority}\n");
        format!("{prefix}{}", URL_SAFE_NO_PAD.encode(lines))
    }

    /// Forgives what pasting does: spaces, line breaks, quotes, and a terminal's paste brackets.
    pub fn parse(pasted: &str) -> Result<Self, Invalid> {
        if pasted.len() > MAX_CODE {
            return Err(Invalid(format!("this is no code: it is over {} KiB", MAX_CODE / 1024)));
        }
        let is_noise = |c: char| c.is_whitespace() || "\"'`‘’“”<>\\=\u{feff}\u{200b}".contains(c);
        let text = pasted.replace("\x1b[200~", "").replace("\x1b[201~", "").replace(is_noise, "");
        let after = |prefix: &str| {
            let (head, rest) = text.split_at_checked(prefix.len())?;
            head.eq_ignore_ascii_case(prefix).then_some(rest)
        };
        let known = <CodeKind as strum::VariantArray>::VARIANTS.iter();
        let (body, kind) =
            match known.into_iter().find_map(|kind| Some((after(kind.words().0)?, *kind))) {
                Some(found) => found,
                None if text.is_empty() => return Err(Invalid("no code was given".into())),
                None => return Err(Invalid(
                    "this is no code: one starts with SMMNODE1-, SMMKEY1-, SMMDEV1- or SMMHUB1-"
                        .into(),
                )),
            };
        Self::decode(body, kind)
            .ok_or_else(|| Invalid("the code is cut short or damaged; copy all of it again".into()))
    }

    fn decode(body: &str, kind: CodeKind) -> Option<Self> {
        let lines = String::from_utf8(URL_SAFE_NO_PAD.decode(body).ok()?).ok()?;
        let fields: BTreeMap<&str, &str> =
            lines.lines().filter_map(|line| line.split_once('=')).collect();
        let plain = |name: &str| {
            let is_plain =
                |value: &&&str| !value.is_empty() && value.bytes().all(|b| b.is_ascii_graphic());
            fields.get(name).filter(is_plain).copied()
        };
        plain("VERSION").filter(|version| *version == "1")?;
        let url = |url: &str| url.starts_with("https://").then(|| url.to_owned());
        let others = plain("OTHER_URLS").into_iter().flat_map(|urls| urls.split(','));
        Some(Self {
            kind,
            name: plain(kind.words().1)?.parse().ok()?,
            token: if kind == CodeKind::Hub { String::new() } else { plain("TOKEN")?.into() },
            url: url(plain("URL")?)?,
            other_urls: others.map(url).collect::<Option<_>>()?,
            authority: STANDARD.decode(plain("CA")?).ok().filter(|der| is_whole(der))?,
            network: if kind != CodeKind::Device {
                Some(plain("NETWORK")?.parse().ok()?)
            } else {
                None
            },
        })
    }
}

/// The CA comes last, and DER states its own length, so this finds a code that lost its end.
fn is_whole(der: &[u8]) -> bool {
    matches!(der, [0x30, 0x82, high, low, rest @ ..] if rest.len() == usize::from(u16::from_be_bytes([*high, *low])))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(network: Option<Network>) -> Code {
        let authority = [&[0x30, 0x82, 1, 0][..], &[7; 256]].concat();
        Code {
            kind: if network.is_some() { CodeKind::Node } else { CodeKind::Device },
            name: "home".parse().unwrap(),
            token: "t0k".into(),
            url: "https://hub:7443".into(),
            other_urls: Vec::from_iter(
                network.iter().flat_map(|_| ["https://b:7443".into(), "https://[::2]:1".into()]),
            ),
            authority,
            network,
        }
    }

    #[test]
    fn pasting_is_forgiven() {
        for code in [code(None), code(Some(Network::default()))] {
            let text = code.encode();
            let wrapped = format!("\u{feff} “{}\r\n   {}”\r\n\r\n", &text[..60], &text[60..]);
            for pasted in [wrapped, format!("'{text}'"), format!("\x1b[200~{text}\x1b[201~")] {
                assert!(Code::parse(&pasted).unwrap() == code);
            }
        }
    }

    #[test]
    fn a_code_that_lost_its_end_is_never_another_code() {
        let whole = code(Some(Network::default()));
        let text = whole.encode();
        for length in 0..text.len() {
            match Code::parse(&text[..length]) {
                Ok(read) => assert!(read == whole, "{length}"),
                Err(error) => assert!(!error.0.contains("t0k")),
            }
        }
    }
}
