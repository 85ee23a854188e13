//! The helper's arguments, turned into checked values at the door.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use smm_model::helper::Change;
use smm_model::nodes_file::{Peer, PeerStatus};
use smm_model::text::quoted;
use smm_model::{Invalid, LinkKey, MAX_TTL_MINUTES};
use uuid::Uuid;

const USAGE: [(&str, &str); 15] = [
    ("link-list", "[--json]"),
    ("link-connect", "SRC DST PROTO PORT TTL_MINUTES"),
    ("link-disconnect", "SRC DST PROTO PORT"),
    ("link-status", "SRC DST PROTO PORT"),
    ("link-apply", ""),
    ("link-cut", ""),
    ("root-copy", ""),
    ("reconcile-status", ""),
    ("reconcile-complete", "UUID"),
    ("peer-add", "NODE ADDRESS KEY"),
    ("peer-remove", "NODE"),
    ("hub-check", ""),
    ("rival-list", ""),
    ("link-usage", ""),
    ("denied-list", ""),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    List { json: bool },
    Connect(LinkKey, Option<Duration>),
    Disconnect(LinkKey),
    Status(LinkKey),
    Apply,
    Cut,
    RootCopy,
    ReconcileStatus,
    ReconcileComplete(Uuid),
    Peer(Change),
    HubCheck,
    RivalList,
    LinkUsage,
    DeniedList,
}

impl Action {
    /// An action with the wrong number of operands is a usage error, whatever they hold.
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        Ok(match arguments[..] {
            ["link-list"] => Self::List { json: false },
            ["link-list", "--json"] => Self::List { json: true },
            ["link-connect", a, b, c, d, ttl] => {
                Self::Connect(LinkKey::from_fields([a, b, c, d])?, lifetime(ttl)?)
            }
            ["link-disconnect", a, b, c, d] => {
                Self::Disconnect(LinkKey::from_fields([a, b, c, d])?)
            }
            ["link-status", a, b, c, d] => Self::Status(LinkKey::from_fields([a, b, c, d])?),
            ["link-apply"] => Self::Apply,
            ["link-cut"] => Self::Cut,
            ["root-copy"] => Self::RootCopy,
            ["reconcile-status"] => Self::ReconcileStatus,
            ["reconcile-complete", generation] => Self::ReconcileComplete(
                Uuid::try_parse(generation)
                    .map_err(|_| Invalid::new("generation", generation, "give a UUID"))?,
            ),
            ["peer-add", node, address, key] => Self::Peer(Change::SetPeer(Peer::new(
                node.parse()?,
                address
                    .parse()
                    .map_err(|_| Invalid::new("address", address, "give an IPv4 address"))?,
                Some(key.parse()?),
                PeerStatus::Active,
            ))),
            ["peer-remove", node] => {
                Self::Peer(Change::RemovePeer { node: node.parse()?, address: None })
            }
            ["hub-check"] => Self::HubCheck,
            ["rival-list"] => Self::RivalList,
            ["link-usage"] => Self::LinkUsage,
            ["denied-list"] => Self::DeniedList,
            _ => bail!(usage(arguments.first().copied())),
        })
    }

    /// Without nft, `smm-firewall` cannot mend the table, so nothing is opened or confirmed. A cut needs nothing.
    pub fn needs_nftables(&self) -> bool {
        !matches!(
            self,
            Self::Cut
                | Self::RootCopy
                | Self::ReconcileStatus
                | Self::ReconcileComplete(_)
                | Self::Peer(_)
        )
    }
}

fn lifetime(text: &str) -> Result<Option<Duration>> {
    let minutes = text.parse::<u32>().ok().filter(|minutes| *minutes <= MAX_TTL_MINUTES);
    let rule = format!("give 0 to {MAX_TTL_MINUTES} minutes");
    ensure!(minutes.is_some() && !text.starts_with('+'), Invalid::new("TTL", text, &rule));
    Ok(minutes.filter(|minutes| *minutes > 0).map(|minutes| Duration::from_mins(minutes.into())))
}

fn usage(action: Option<&str>) -> String {
    if let Some((name, operands)) = USAGE.iter().find(|(name, _)| Some(*name) == action) {
        return format!("usage: smm-policy-helper {name} {operands}").trim_end().into();
    }
    let unknown = action.map_or(String::new(), |name| format!("unknown action {}; ", quoted(name)));
    format!("{unknown}usage: smm-policy-helper {}", USAGE.map(|(name, _)| name).join(" | "))
}
