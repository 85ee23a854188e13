//! What a restore would let in again, and what it would forget.

use std::collections::BTreeMap;

use smm_api::{FIRST_LABEL, Grant, KeyStatus, LinkFilter};
use smm_model::{ActualState, Time};

use crate::error::Result;
use crate::store::{Db, Goal, NodeState};

/// All that a database lets in. A key is equal only for the very same access.
#[derive(Default)]
pub struct Openings(BTreeMap<String, Opening>);

struct Opening {
    words: String,
    until: Option<Time>,
}

impl Openings {
    pub fn of(db: &Db<'_>) -> Result<Self> {
        let mut all = BTreeMap::new();
        let mut add = |key: String, words: String, until| all.insert(key, Opening { words, until });
        for link in db.open_links(LinkFilter::default())? {
            if link.is_live(db.now)
                && link.terms.goal != Goal::Stopped
                && link.actual != ActualState::Blocked
            {
                let holes =
                    Vec::from_iter(link.terms.holes.iter().map(|it| format!(", except {it}")))
                        .concat();
                add(
                    format!("1 {}{holes}", link.key),
                    format!("Link {}{holes}", link.key),
                    link.terms.expires_at,
                );
            }
        }
        for node in db.nodes()?.into_iter().filter(|node| node.state == NodeState::Active) {
            let key = node.public_key.map(|key| key.to_string()).unwrap_or_default();
            let state = if node.quarantine.is_some() { ", in quarantine" } else { "" };
            let words = match node.resource {
                Some(it) => format!("resource {} at {} via {}{state}", node.id, it.host, it.via),
                None => format!("node {} at {}{state}, with the key {key}", node.id, node.address),
            };
            node.tags
                .iter()
                .map(|tag| format!("tag {tag} on {}", node.id))
                .for_each(|words| _ = add(format!("5 {words}"), words, None));
            add(format!("2 {words}"), words, None);
        }
        for grant in
            db.grants()?.into_iter().map(Grant::from).filter(|grant| grant.suspended_by.is_none())
        {
            let whom = grant.whom();
            let words =
                format!("grant {} for {whom}, of up to {} s", grant.pattern()?, grant.max_seconds);
            add(format!("4 {words}"), words, None);
        }
        for identity in db.devices()? {
            let name = identity.principal.actor().replace(':', " ");
            for login in identity.standing().filter(|login| login.suspended_with.is_empty()) {
                let until =
                    identity.principal.lifetime.map(|_| login.ends_at()).or(login.retires_at);
                let words = match login.label.as_str() {
                    FIRST_LABEL => name.clone(),
                    label => format!("{name} on {label}"),
                };
                if until.is_none_or(|end| end > db.now) {
                    add(format!("3 {name} {}", login.enrolment), words, until);
                }
            }
        }
        for role in db.sso_roles()? {
            let words = format!("the group {}, which may {}", role.group, role.rights);
            add(format!("3 {words}"), words, None);
        }
        for permit in db.selecting_permits()? {
            add(format!("6 {}", permit.paths), format!("permit {}", permit.paths), permit.ends_at);
        }
        for pattern in db.patterns_in_force(None)?.into_keys() {
            add(format!("7 {pattern}"), format!("the policy file's entry {pattern}"), None);
        }
        for key in db.keys()?.into_iter().filter(|key| key.status(db.now) == KeyStatus::Active) {
            add(format!("8 {} {}", key.id, key.created_at), key.id.to_string(), key.expires_at);
        }
        for target in db.notification_targets()? {
            add(format!("9 {}", target.id), format!("notifications to {}", target.name), None);
        }
        Ok(Self(all))
    }

    /// A line for each thing that this lets in, and `other` does not or not for as long.
    pub fn beyond(&self, other: &Self) -> Vec<String> {
        let outlasts = |ours: &Opening, theirs: &Opening| {
            theirs.until.is_some_and(|end| ours.until.is_none_or(|own| own > end))
        };
        let more = self
            .0
            .iter()
            .filter(|(key, ours)| other.0.get(*key).is_none_or(|theirs| outlasts(ours, theirs)));
        more.map(|(_, Opening { words, until })| match until {
            Some(end) => format!("{words}, until {end:.0}"),
            None => words.clone(),
        })
        .collect()
    }
}
