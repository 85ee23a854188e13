//! What an operator may do, and where.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fleet::Fleet;
use super::pattern::Pattern;
use super::scope::Scope;
use super::selector::Selector;
use crate::Invalid;
use crate::time::spell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::VariantArray)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Right {
    /// See the whole hub, whatever the scope.
    Read,
    /// Open Links, and add grants.
    Link,
    /// Approve and deny requests.
    Approve,
    /// Close Links and quarantine nodes. It opens nothing.
    Cut,
    /// Apply policy files, and run change orders.
    Apply,
    /// Add, tag and remove nodes, keys and trusts.
    Enrol,
    /// All the others, and managing operators.
    Admin,
}

/// Some rights, and the scope in which they hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ScopedRights {
    pub may: BTreeSet<Right>,
    #[serde(default)]
    pub scope: Scope,
}

/// All that one operator may do. A right never holds in the scope of another entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Rights(pub Vec<ScopedRights>);

/// One thing that a change does, as far as a scope cares.
#[derive(Clone, Debug)]
pub enum Deed {
    /// Permits these paths, for this long or with no end.
    Open(Pattern, Option<Duration>),
    /// Bears on these paths, and opens none.
    Close(Pattern),
    /// Changes these nodes, or gives this tag.
    Manage(Selector),
    /// Hands these rights out, or takes them away.
    Hand(ScopedRights),
    /// No scope is wide enough for it.
    Anything,
}

impl ScopedRights {
    pub fn unscoped(right: Right) -> Self {
        Self { may: [right].into(), scope: Scope::default() }
    }

    pub fn has(&self, right: Right) -> bool {
        self.may.contains(&right) || self.may.contains(&Right::Admin)
    }

    pub fn is_read_only(&self) -> bool {
        self.may.iter().all(|right| *right == Right::Read)
    }

    /// For those that a user has just written.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.may.is_empty() {
            Err(Invalid("give at least one right".into()))
        } else if self.is_read_only() && self.scope != Scope::default() {
            Err(Invalid("the right read shows the whole hub, and takes no scope".into()))
        } else {
            self.scope.check()
        }
    }

    fn covers(&self, deed: &Deed, fleet: &Fleet) -> bool {
        let scope = &self.scope;
        match deed {
            Deed::Open(paths, time) => scope.holds(paths, fleet) && scope.lasts(*time),
            Deed::Close(paths) => scope.holds(paths, fleet),
            Deed::Manage(nodes) => scope.owns(nodes, fleet),
            Deed::Hand(other) => {
                other.may.iter().all(|right| self.has(*right))
                    && (other.is_read_only() || scope.contains(&other.scope, fleet))
            }
            Deed::Anything => *scope == Scope::default(),
        }
    }
}

impl Rights {
    pub fn everything() -> Self {
        Self(vec![ScopedRights::unscoped(Right::Admin)])
    }

    pub fn read_only() -> Self {
        Self(vec![ScopedRights::unscoped(Right::Read)])
    }

    /// In any scope.
    pub fn has(&self, right: Right) -> bool {
        self.0.iter().any(|own| own.has(right))
    }

    pub fn is_everything(&self) -> bool {
        self.allow(&[Right::Admin], &Deed::Anything, &Fleet::default())
    }

    pub fn is_read_only(&self) -> bool {
        self.0.iter().all(ScopedRights::is_read_only)
    }

    /// Whether any of these rights is held in a scope that covers the deed.
    pub fn allow(&self, any_of: &[Right], deed: &Deed, fleet: &Fleet) -> bool {
        let has_one = |own: &&ScopedRights| any_of.iter().any(|right| own.has(*right));
        self.0.iter().filter(has_one).any(|own| own.covers(deed, fleet))
    }

    pub fn scopes_mut(&mut self) -> impl Iterator<Item = &mut Scope> {
        self.0.iter_mut().map(|own| &mut own.scope)
    }
}

/// Such as `link, cut from ci to tag:staging`.
impl fmt::Display for ScopedRights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_unscoped = self.scope == Scope::default();
        match Vec::from_iter(self.may.iter().map(Right::to_string)).join(", ") {
            _ if is_unscoped && self.has(Right::Admin) => f.write_str("manage everything"),
            _ if self.is_read_only() => f.write_str("read everything"),
            rights if is_unscoped => f.write_str(&rights),
            rights => write!(f, "{rights} {}", self.scope),
        }
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [] => f.write_str("do nothing"),
            all => f.write_str(&Vec::from_iter(all.iter().map(ToString::to_string)).join("; ")),
        }
    }
}

/// To follow "may not".
impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open(paths, None) => write!(f, "open {paths} with no end"),
            Self::Open(paths, Some(time)) => {
                write!(f, "open {paths} for {}", spell(*time))
            }
            Self::Close(paths) => write!(f, "act on {paths}"),
            Self::Manage(Selector::Any) => f.write_str("manage nodes outside its scope"),
            Self::Manage(nodes) => write!(f, "manage {nodes}"),
            Self::Hand(rights) => write!(f, "manage an operator who may {rights}"),
            Self::Anything => f.write_str("do this, as it bears on the whole hub"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::access::Member;
    use crate::operands;

    fn fleet() -> Fleet {
        let member = |tags: &[&str]| Member {
            tags: tags.iter().map(|tag| tag.parse().unwrap()).collect(),
            ..Member::default()
        };
        let all = [("laptop", member(&[])), ("web", member(&["staging"])), ("db", member(&[]))];
        Fleet(all.map(|(name, it)| (name.parse().unwrap(), it)).into())
    }

    fn carl() -> Rights {
        let scope = json!({"from": ["laptop"], "to": ["tag:staging"], "maxSeconds": 60,
            "ports": [{"protocol": "tcp", "port": 22}, {"protocol": "tcp", "port": "1000-3000"}]});
        serde_json::from_value(json!([{"may": ["link"], "scope": scope}, {"may": ["approve"]}]))
            .unwrap()
    }

    fn opens(words: &str, seconds: Option<u64>) -> bool {
        let words = Vec::from_iter(words.split(' ').map(String::from));
        let deed =
            Deed::Open(operands::pattern(&words, false).unwrap(), seconds.map(Duration::from_secs));
        carl().allow(&[Right::Link], &deed, &fleet())
    }

    #[test]
    fn a_scope_holds_to_its_edges() {
        for inside in ["laptop web 22", "laptop tag:staging 3000", "laptop web 1000-3000"] {
            assert!(opens(inside, Some(60)), "{inside}");
            assert!(!opens(inside, Some(61)) && !opens(inside, None), "{inside}");
        }
        for outside in [
            "laptop db 22",
            "web laptop 22",
            "laptop hub 22",
            "* web 22",
            "laptop * 22",
            "laptop web 22/udp",
            "laptop web 1000-3001",
            "laptop web all",
        ] {
            assert!(!opens(outside, Some(1)), "{outside}");
        }
    }

    #[test]
    fn nobody_hands_out_more_than_they_have() {
        let own = carl().0.remove(0);
        let lead = Rights(vec![ScopedRights { may: [Right::Admin].into(), ..own.clone() }]);
        let hands = |change: &dyn Fn(&mut Scope)| {
            let mut other = own.clone();
            change(&mut other.scope);
            lead.allow(&[Right::Admin], &Deed::Hand(other), &fleet())
        };
        assert!(hands(&|_| {}) && hands(&|it| it.to = ["web".parse().unwrap()].into()));
        assert!(!hands(&|it| it.max_seconds = None) && !hands(&|it| it.max_seconds = Some(61)));
        assert!(!hands(&|it| it.from = Scope::default().from));
        assert!(!hands(&|it| _ = it.to.insert("db".parse().unwrap())));
        assert!(!hands(&|it| it.ports = Scope::default().ports));
    }
}
