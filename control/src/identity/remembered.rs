//! Agents whose identity was checked a short while ago.
//!
//! Renewing a lease is frequent, and confirming a cut must work with a database that has failed.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use smm_model::Time;
use tokio::sync::watch;
use uuid::Uuid;

use super::caller::{Caller, Proof};
use super::standing::Standing;
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::store::Store;

/// Any event about the node ends it sooner.
const FRESH: Duration = Duration::from_mins(1);

/// Who it was, when, and the news of the node since.
type Check = (Known, Instant, watch::Receiver<()>);

#[derive(Default)]
pub struct Remembered(Mutex<BTreeMap<Uuid, Check>>);

#[derive(Clone)]
pub struct Known {
    pub caller: Caller,
    /// Of an agent.
    pub address: Option<Ipv4Addr>,
}

impl Remembered {
    pub fn fresh(&self, proof: &Proof) -> Option<Known> {
        let all = lock(&self.0);
        let (known, at, news) = all.get(&enrolment_of(proof)?)?;
        (at.elapsed() < FRESH && news.has_changed().is_ok_and(|it| !it)).then(|| known.clone())
    }

    /// If the database cannot say, what it last said stands.
    pub fn check(&self, proof: &Proof, store: &Store) -> Result<Known> {
        let checked = store.read(|db| {
            let caller = proof.check(db)?;
            let node = caller.node.as_ref().map(|node| db.node(node)).transpose()?.flatten();
            Ok(Known { caller, address: node.map(|it| it.address) })
        });
        let Some(enrolment) = enrolment_of(proof) else { return checked };
        let mut all = lock(&self.0);
        if checked.as_ref().is_err_and(Error::is_store_failure) {
            return all.get(&enrolment).map_or(checked, |(known, ..)| Ok(known.clone()));
        }
        all.retain(|other, (_, at, _)| *other != enrolment && at.elapsed() < FRESH * 10);
        let known = checked?;
        if let Some(node) = &known.caller.node {
            all.insert(enrolment, (known.clone(), Instant::now(), store.news_of(node)));
        }
        Ok(known)
    }
}

/// Only of a certificate that is good in itself. Anybody may be able to forge one of a retired CA.
fn enrolment_of(proof: &Proof) -> Option<Uuid> {
    let Proof::Certificate(presented) = proof else { return None };
    let is_good =
        presented.signed_by.standing() != Standing::Retired && presented.expires_at >= Time::now();
    (presented.is_agent && is_good).then_some(presented.enrolment)
}
