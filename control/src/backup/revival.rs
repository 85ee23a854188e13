//! What a restore would let in again, and what it would forget.

use std::collections::BTreeMap;

use smm_api::LinkFilter;
use smm_model::{ActualState, Time};

use crate::error::Result;
use crate::identity::actor;
use crate::links::is_live;
use crate::store::{Db, NodeState};

/// All that a database lets in. A key is equal only for the very same access.
#[derive(Default)]
pub struct Access(BTreeMap<String, Grant>);

struct Grant {
    words: String,
    until: Option<Time>,
}

impl Access {
    pub fn of(db: &Db<'_>) -> Result<Self> {
        let mut all = BTreeMap::new();
        let mut add = |key: String, words: String, until| all.insert(key, Grant { words, until });
        for link in db.open_links(LinkFilter::default())? {
            if is_live(db, &link)
                && !matches!(link.actual_state, ActualState::Suspended | ActualState::Blocked)
            {
                add(format!("1 {}", link.key()?), format!("Link {}", link.key()?), link.expires_at);
            }
        }
        for node in db.nodes()?.into_iter().filter(|node| node.state == NodeState::Active) {
            let key = node.public_key.map(|key| key.to_string()).unwrap_or_default();
            let state = if node.quarantine.is_some() { ", in quarantine" } else { "" };
            let words = format!("node {} at {}{state}, with the key {key}", node.id, node.address);
            add(format!("2 {words}"), words, None);
        }
        for grant in db.grants()?.into_iter().filter(|grant| grant.suspended_by.is_none()) {
            let whom = grant.whom();
            let words =
                format!("grant {} for {whom}, of up to {} s", grant.key()?, grant.max_seconds);
            add(format!("4 {words}"), words, None);
        }
        for device in db.devices()? {
            let until = device.rights.lifetime.and(device.expires_at);
            if let Some(enrolment) =
                device.enrolment.filter(|_| until.is_none_or(|end| end > db.now))
            {
                let name = actor(&device.rights).replace(':', " ");
                add(format!("3 {name} {enrolment}"), name, until);
            }
        }
        Ok(Self(all))
    }

    /// A line for each thing that this lets in, and `other` does not or not for as long.
    pub fn beyond(&self, other: &Self) -> Vec<String> {
        let outlasts = |ours: &Grant, theirs: &Grant| {
            theirs.until.is_some_and(|end| ours.until.is_none_or(|own| own > end))
        };
        let more = self
            .0
            .iter()
            .filter(|(key, ours)| other.0.get(*key).is_none_or(|theirs| outlasts(ours, theirs)));
        more.map(|(_, Grant { words, until })| match until {
            Some(end) => format!("{words}, until {end:.0}"),
            None => words.clone(),
        })
        .collect()
    }
}
