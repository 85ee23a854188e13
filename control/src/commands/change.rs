//! One transaction of a command, and what it leaves for the kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde_json::Value;
use smm_api::MAX_OPEN_LINKS;
use smm_model::access::{Block, BlockKind, Fleet, Paths, Pattern};
use smm_model::{LinkKey, NodeId};
use uuid::Uuid;

use super::claims::{self, Claims};
use crate::error::{Error, Kind, Result};
use crate::hub::orders::{Orders, TakenBoard};
use crate::identity::caller::Caller;
use crate::link_records;
use crate::store::{AT_ONCE, Author, Db, Goal, LinkRow};

pub struct Change<'a> {
    pub db: &'a Db<'a>,
    pub by: Author,
    /// `None` for the hub's own changes.
    pub(super) caller: Option<Caller>,
    pub(super) has_claimed: bool,
    pub(super) orders: &'a Orders,
    pub(super) board: &'a mut Option<TakenBoard>,
    /// The records that it named or changed, as it leaves them. The kernel must confirm each.
    pub(super) links: BTreeMap<LinkKey, LinkRow>,
    pub(super) changed: BTreeSet<Uuid>,
    /// The Links whose permits, blocks or nodes it changed.
    pub(super) redecided: BTreeSet<LinkKey>,
    /// The nodes whose peers the kernel must confirm.
    pub(super) peers: BTreeSet<NodeId>,
}

impl<'a> std::ops::Deref for Change<'a> {
    type Target = Db<'a>;

    fn deref(&self) -> &Db<'a> {
        self.db
    }
}

impl Change<'_> {
    /// Fails unless the caller's rights cover all that the command is about to do.
    pub fn claim(&mut self, claims: impl FnOnce(&Db<'_>, &str) -> Claims) -> Result<()> {
        self.has_claimed = true;
        self.caller.as_ref().map_or(Ok(()), |caller| claims::check(self.db, caller, claims))
    }

    /// Writes the audit record of something that the author did.
    pub fn did(&self, action: &str, subject: impl Display, details: Value) -> Result<()> {
        self.audit(&self.by, action, subject, details)
    }

    /// Writes an event that says who did it and why, and the audit record that goes with it.
    pub fn announce(
        &self,
        event: &str,
        action: &str,
        subject: impl Display,
        details: Value,
    ) -> Result<()> {
        let mut payload = details.clone();
        payload["actor"] = self.by.actor.as_str().into();
        if !self.by.reason.is_empty() {
            payload["reason"] = self.by.reason.as_str().into();
        }
        self.emit(event, &subject, &payload)?;
        self.did(action, subject, details)
    }

    /// A block of the author's on every permit, made now.
    pub fn block(&self, kind: BlockKind, paths: Paths) -> Block {
        Block::new(kind, paths, &self.by.actor, &self.by.reason, self.now)
    }

    /// Brings the Links' records up to date with what has changed so far. Gives how many differed.
    pub fn update_links(&mut self) -> Result<usize> {
        let keys = self.take_undecided()?;
        if keys.is_empty() {
            return Ok(0);
        }
        let changed = link_records::update(self.db, &self.by, &keys)?;
        self.changed.extend(changed.iter().map(|link| link.id));
        let count = changed.len();
        self.links.extend(changed.into_iter().map(|link| (link.key.clone(), link)));
        // The record of a wide Link does not hold the end of each of its parts.
        for key in keys.iter().filter(|key| key.service().is_wide()) {
            self.links.extend(self.db.live_link(key)?.map(|link| (key.clone(), link)));
        }
        self.redecided.extend(keys);
        Ok(count)
    }

    /// Has these Links confirmed even if they need no change: success must mean that the kernel
    /// agrees now.
    pub fn confirm_links(&mut self, keys: impl IntoIterator<Item = LinkKey>) -> Result<()> {
        self.update_links()?;
        let unread = Vec::from_iter(keys.into_iter().filter(|key| !self.links.contains_key(key)));
        for keys in unread.chunks(AT_ONCE) {
            let found = self.db.effective_links(keys)?.into_iter().flatten();
            self.links.extend(found.map(|link| (link.key.clone(), link)));
        }
        Ok(())
    }

    /// Has its peer and all its Links confirmed.
    pub fn confirm_node(&mut self, id: &NodeId) -> Result<()> {
        self.peers.insert(id.clone());
        self.confirm_links(self.links_on(&[Paths::touching(id)].into(), false)?)
    }

    /// Has its line in `nodes.tsv` confirmed, and those of its Links that have changed.
    pub fn confirm_peer(&mut self, id: &NodeId) {
        self.peers.insert(id.clone());
    }

    /// For a Link whose permits have changed, though its record may not show it.
    pub fn count_as_changed(&mut self, key: &LinkKey) -> Result<Option<Uuid>> {
        self.confirm_links([key.clone()])?;
        let id = self.links.get(key).map(|link| link.id);
        self.changed.extend(id);
        Ok(id)
    }

    pub fn count_opened(&self) -> usize {
        self.links
            .values()
            .filter(|it| it.created_at == self.now && it.terms.goal != Goal::Stopped)
            .count()
    }

    /// How many of the Links that it has changed are not to be open.
    pub fn count_closed(&self) -> usize {
        let changed = self.links.values().filter(|link| self.changed.contains(&link.id));
        changed
            .filter(|link| {
                !link.is_live(self.now)
                    || (link.terms.goal == Goal::Stopped && link.created_at != self.now)
            })
            .count()
    }

    /// Does a part of the change in another's name.
    pub fn as_author<T>(
        &mut self,
        by: Author,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.update_links()?;
        let own = std::mem::replace(&mut self.by, by);
        let done = work(self).and_then(|value| self.update_links().map(|_| value));
        self.by = own;
        done
    }

    /// Fails if the hub would hold too many Links, with `more` still to come.
    pub fn require_room(&mut self, more: usize) -> Result<()> {
        self.update_links()?;
        let has_opened = self.links.values().any(|link| link.created_at == self.now);
        if (has_opened || more > 0) && self.count_open_links()? + more > MAX_OPEN_LINKS {
            return Err(too_many_links());
        }
        Ok(())
    }
}

/// Refuses before any Link is made, as selectors can stand for millions.
pub fn require_few<'p>(
    fleet: &Fleet,
    patterns: impl IntoIterator<Item = &'p Pattern>,
    most: usize,
) -> Result<()> {
    let mut counts = BTreeMap::new();
    let each = patterns
        .into_iter()
        .map(|it| *counts.entry((&it.source, &it.target)).or_insert_with(|| fleet.count(it)));
    match each.sum::<usize>() {
 count if count > most => Err(too_many_links().hint(format!("that would be {count}; name fewer nodes, or a range of over 1024 ports, which is one Link"))),
 _ => Ok(()),
 }
}

fn too_many_links() -> Error {
    Error::new(Kind::TooManyLinks, format!("a hub holds at most {MAX_OPEN_LINKS} open Links"))
        .hint("disable some first")
}
