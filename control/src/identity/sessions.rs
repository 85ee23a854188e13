//! Sign-in links and sessions. They are in memory alone, under the hashes of their secrets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use smm_model::Time;
use uuid::Uuid;

use super::caller::{Caller, Proof, Session};
use super::local_users::{is_admin, is_owner};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::store::Db;

const LINK_LIFE: Duration = Duration::from_mins(5);
/// Of links, and of sessions. One more ends that operator's oldest.
const PER_OPERATOR: usize = 16;

#[derive(Default)]
pub struct Sessions {
    links: Table,
    open: Table,
}

/// A call needs both: a cookie is out of scripts' reach, but goes to every port of its host.
pub struct Keys {
    pub cookie: String,
    pub header: String,
}

#[derive(Default)]
struct Table(Mutex<BTreeMap<Vec<u8>, Arc<Session>>>);

impl Sessions {
    /// Gives a link's token, and its end.
    pub fn invite(&self, caller: &Caller, now: Time) -> Result<(String, Time)> {
        let (token, ends_at) = (secret()?, now + LINK_LIFE);
        let by_group = matches!(&caller.proof, Proof::Local(user) if !is_owner(user));
        // A shell keeps the groups that it began with, so reaching the socket proves too little.
        if by_group && !is_admin(&caller.actor) {
            let detail =
                format!("the system does not list {} in the group smm-admin", caller.actor);
            return Err(Error::forbidden(detail).hint("`sudo smm console` signs in as root"));
        }
        self.links.insert(&token, Session::new(caller, by_group, ends_at));
        Ok((token, ends_at))
    }

    /// Spends the token, whatever comes of it.
    pub fn spend(&self, token: &str) -> Result<Arc<Session>> {
        lock(&self.links.0).remove(&hash(token)).ok_or_else(|| {
            let detail = "this link has been used, or has expired";
            Error::new(Kind::InvalidLink, detail).hint(Session::AGAIN)
        })
    }

    pub fn open(&self, db: &Db<'_>, link: &Session, life: Duration) -> Result<(Caller, Keys)> {
        let caller = link.check(db)?;
        let keys = Keys { cookie: secret()?, header: secret()? };
        self.open.insert(&keys.joined(), Session::new(&caller, link.by_group, db.now + life));
        Ok((caller, keys))
    }

    /// What [`Self::open`] takes, for a login by single sign-on that has just been stored.
    pub fn link_of(db: &Db<'_>, enrolment: Uuid) -> Result<Session> {
        Ok(Session::new(&Proof::SingleSignOn(enrolment).check(db)?, false, db.now + LINK_LIFE))
    }

    /// Whether a browser has a session on that login.
    pub fn holds(&self, enrolment: Uuid, now: Time) -> bool {
        lock(&self.open.0)
            .values()
            .any(|it| it.operator.proof.enrolment() == Some(enrolment) && !it.is_over(now))
    }

    pub fn find(&self, keys: &Keys) -> Option<Arc<Session>> {
        lock(&self.open.0).get(&hash(&keys.joined())).cloned()
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.links.0).is_empty() && lock(&self.open.0).is_empty()
    }

    /// Forgets what is over. True if a session has gone.
    pub fn sweep(&self, now: Time) -> bool {
        self.links.sweep(now);
        self.open.sweep(now)
    }
}

impl Keys {
    fn joined(&self) -> String {
        format!("{}\n{}", self.cookie, self.header)
    }
}

impl Table {
    fn insert(&self, secret: &str, session: Session) {
        let mut table = lock(&self.0);
        let own =
            || table.iter().filter(|(_, other)| other.operator.actor == session.operator.actor);
        let oldest = own().min_by_key(|(_, other)| other.ends_at).map(|(key, _)| key.clone());
        if let Some(key) = oldest.filter(|_| own().count() >= PER_OPERATOR) {
            table.remove(&key).inspect(|oldest| oldest.end());
        }
        table.insert(hash(secret), Arc::new(session));
    }

    /// True if any has gone. Looking up a group may be slow, so no lock is held for it.
    fn sweep(&self, now: Time) -> bool {
        let all: Vec<_> = lock(&self.0).values().cloned().collect();
        all.iter()
            .filter(|one| one.by_group && !is_admin(&one.operator.actor))
            .for_each(|one| one.end());
        lock(&self.0).extract_if(.., |_, one| one.is_over(now)).count() > 0
    }
}

pub(super) fn secret() -> Result<String> {
    let random = generate::<[u8; 32]>(&SystemRandom::new());
    let random = random.map_err(|_| Error::internal("the system gives no random numbers"))?;
    Ok(URL_SAFE_NO_PAD.encode(random.expose()))
}

fn hash(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_lapse_and_an_operator_displaces_only_their_own() {
        let sessions = Sessions::default();
        let invite = |actor: &str, millis| {
            let caller = Caller { proof: Proof::None, ..Caller::local(actor) };
            sessions.invite(&caller, Time::from_millis(millis)).unwrap().0
        };
        let other = invite("bob", 0);
        let own: Vec<_> = (0..=PER_OPERATOR as i64).map(|at| invite("alice", at)).collect();
        assert!(sessions.spend(&own[0]).is_err() && sessions.spend(&other).is_ok());
        sessions.links.sweep(Time::from_millis(1) + LINK_LIFE);
        assert!(sessions.spend(&own[1]).is_err() && sessions.spend(&own[2]).is_ok());
    }
}
