//! Which logins and keys have an end, and which of them are close to it.

use std::time::Duration;

use serde_json::{Value, json};
use smm_api::KeyKind;
use smm_model::{NodeId, Time};

use crate::error::Result;
use crate::store::Db;

/// The warning comes this long before the end, or for the last third of a shorter life.
const NOTICE: Duration = Duration::from_hours(14 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum CredentialKind {
    Login,
    Key,
}

#[derive(Debug)]
pub struct Expiry {
    pub kind: CredentialKind,
    /// Of the key, or of the login's operator.
    pub name: NodeId,
    pub device: Option<NodeId>,
    pub ends_at: Time,
    pub is_soon: bool,
    pub fix: String,
}

/// Of all that are in use, soonest first. A login whose successor has enrolled is meant to end,
/// and one by single sign-on is had again by signing in.
pub fn expiries(db: &Db<'_>, certificate_life: Duration) -> Result<Vec<Expiry>> {
    let mut all = Vec::new();
    for identity in db.devices()?.into_iter().filter(|it| it.principal.sso.is_none()) {
        let (name, lifetime) = (&identity.principal.name, identity.principal.lifetime);
        for login in identity.logins.iter().filter(|it| it.is_in_use(db.now) && !it.is_replaced) {
            let rotate = format!("smm device rotate {} --operator {name}", login.label);
            let fix = match (login.retires_at, lifetime) {
                (Some(_), _) => format!("{rotate}  # or use the code of its last rotation"),
                (None, None) => {
                    format!("{rotate}  # or run any smm command there, which renews it")
                }
                (None, Some(_)) => rotate,
            };
            all.push(Expiry {
                kind: CredentialKind::Login,
                name: name.clone(),
                device: Some(login.label.clone()),
                ends_at: login.ends_at(),
                is_soon: is_soon(login.ends_at(), lifetime.unwrap_or(certificate_life), db.now),
                fix,
            });
        }
    }
    for key in db.keys()?.into_iter().filter(|key| key.is_in_use(db.now)) {
        all.extend(key.expires_at.map(|ends_at| Expiry {
            kind: CredentialKind::Key,
            fix: format!(
                "smm key add NAME  # give that to the machines, and then revoke {}",
                key.id.name
            ),
            name: key.id.name,
            device: None,
            ends_at,
            is_soon: is_soon(ends_at, ends_at.since(key.created_at), db.now),
        }));
    }
    all.sort_by_key(|expiry| expiry.ends_at);
    Ok(all)
}

/// Those that end soon, and that no event has told of.
pub fn unannounced(db: &Db<'_>, certificate_life: Duration) -> Result<Vec<Expiry>> {
    let mut news = Vec::new();
    for expiry in expiries(db, certificate_life)?.into_iter().filter(|it| it.is_soon) {
        if !db.is_expiry_announced(&expiry.title(), expiry.ends_at)? {
            news.push(expiry);
        }
    }
    Ok(news)
}

impl Expiry {
    /// Such as `login of alice on laptop`.
    pub fn title(&self) -> String {
        match &self.device {
            Some(device) => format!("login of {} on {device}", self.name),
            None => format!("key {}", self.name),
        }
    }

    /// Once for each end, so again if a renewed login comes close to its next.
    pub fn announce(&self, db: &Db<'_>) -> Result<()> {
        let mut details: Value = json!({"endsAt": self.ends_at, "fix": self.fix});
        match &self.device {
            Some(device) => details["device"] = json!(device),
            None => details["kind"] = json!(KeyKind::Key),
        }
        db.emit(&format!("{}.expiring", self.kind), &self.name, &details)?;
        db.note_expiry_announced(&self.title(), self.ends_at)
    }
}

fn is_soon(ends_at: Time, life: Duration, now: Time) -> bool {
    ends_at.since(now) <= NOTICE.min(life / 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_begins_14_days_or_a_third_of_the_life_before_the_end() {
        let (now, days) = (Time::from_millis(0), |count: u64| Duration::from_hours(24 * count));
        for (life, notice) in [(days(365), days(14)), (days(30), days(10))] {
            assert!(is_soon(now + notice, life, now));
            assert!(!is_soon(now + notice + Duration::from_millis(1), life, now));
        }
    }
}
