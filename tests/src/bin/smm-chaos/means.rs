//! The ways in which the operator opens and closes a path.

use std::time::Duration;

use smm_api::Link;
use smm_lab::probe::Path;
use smm_model::DesiredState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Means {
    /// A Link of its own.
    Own,
    /// The same, which goes directly between two agents.
    Direct,
    /// Its source gains and loses a tag, which has a standing permit.
    Tag,
    /// A Link on these ports, which another may overlap.
    Range(&'static str),
    /// It is cut out of a standing Link on these ports, and put back.
    Hole(&'static str),
}

impl Means {
    /// What must be run once, before the first change.
    pub fn preparation(self, path: &Path) -> Option<String> {
        match self {
            Self::Tag => Some(format!(
                "link add tag:t{0} {1} {0}/{2}",
                path.port,
                path.target.name(),
                path.protocol.name()
            )),
            Self::Hole(_) => Some(format!("link add {}", self.link(path))),
            Self::Own | Self::Direct | Self::Range(_) => None,
        }
    }

    pub fn takes_lifetimes(self) -> bool {
        matches!(self, Self::Own | Self::Direct | Self::Range(_))
    }

    /// `verb` is that of `smm link`.
    pub fn command(self, verb: &str, path: &Path, lifetime: Option<Duration>) -> String {
        let option = lifetime.map(|time| format!(" --for {}s", time.as_secs())).unwrap_or_default();
        match (self, verb) {
            (Self::Tag, "add") => format!("node tag {} t{}", path.source.name(), path.port),
            (Self::Tag, _) => format!("node untag {} t{}", path.source.name(), path.port),
            (Self::Hole(_), "add") => format!("link undo {path} --yes"),
            (Self::Hole(_), _) => format!("link disable {path}"),
            (Self::Direct, "add") => format!("link add {}{option} --direct", self.link(path)),
            _ => format!("link {verb} {}{option}", self.link(path)),
        }
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Self::Range(_) | Self::Hole(_))
    }

    /// Of the Link that carries the path.
    pub fn comment(self, path: &Path) -> String {
        format!(
            "smm:{}:{}:{}:{}",
            path.source.name(),
            path.target.name(),
            path.protocol.name(),
            self.ports(path)
        )
    }

    pub fn is_wanted_by(self, path: &Path, link: &Link) -> bool {
        link.desired_state == DesiredState::Active
            && link.key().is_ok_and(|key| key.comment() == self.comment(path))
            && !link
                .except
                .iter()
                .any(|hole| (hole.port().first()..=hole.port().last()).contains(&path.port))
    }

    fn link(self, path: &Path) -> String {
        format!(
            "{} {} {}/{}",
            path.source.name(),
            path.target.name(),
            self.ports(path),
            path.protocol.name()
        )
    }

    fn ports(self, path: &Path) -> String {
        match self {
            Self::Range(ports) | Self::Hole(ports) => ports.into(),
            Self::Own | Self::Direct | Self::Tag => path.port.to_string(),
        }
    }
}
