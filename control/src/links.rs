//! What an operator can do to Links. Each stores intent only; the reconciler touches the kernel.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smm_api::{Link, LinkFilter, LinkSet, MAX_OPEN_LINKS, MAX_REASON, Manager, Selection};
use smm_model::{DesiredState, LinkKey, MAX_TTL_MINUTES, NodeId};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::policy::holds;
use crate::store::{Db, NewPolicy};
use crate::{access, nodes};

/// Who asks, and why.
#[derive(Clone, Copy, Debug)]
pub struct Author<'a> {
    pub actor: &'a str,
    pub reason: &'a str,
}

/// The policies that a request named, and those of them that it changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Touched {
    pub ids: Vec<Uuid>,
    pub changed: Vec<Uuid>,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default)]
    pub suspended_grants: usize,
    #[serde(default)]
    pub held_links: usize,
}

impl<'a> Author<'a> {
    pub fn new(actor: &'a str, reason: Option<&'a str>) -> Result<Self> {
        let reason = reason.unwrap_or_default();
        match reason.chars().count() {
            ..=MAX_REASON => Ok(Self { actor, reason }),
            length => Err(Error::invalid(format!(
                "a reason has at most {MAX_REASON} characters, not {length}"
            ))),
        }
    }

    /// Writes the audit record of something that this author did.
    pub fn did(
        &self,
        db: &Db<'_>,
        action: &str,
        subject: impl std::fmt::Display,
        mut details: Value,
    ) -> Result<()> {
        if !self.reason.is_empty() {
            details["reason"] = self.reason.into();
        }
        db.audit(self.actor, action, subject, &details)
    }
}

impl Touched {
    pub fn push(&mut self, id: Uuid, changed: bool) {
        self.ids.push(id);
        self.changed.extend(changed.then_some(id));
    }
}

/// A lifetime in seconds, checked. Zero is refused: a client that has counted down to it means "no time".
pub fn lifetime(seconds: Option<u64>) -> Result<Option<Duration>> {
    if seconds == Some(0) {
        return Err(Error::invalid(
            "ttlSeconds must be 1 or more; leave it out for a Link with no end",
        ));
    }
    if seconds.is_some_and(|seconds| seconds > u64::from(MAX_TTL_MINUTES) * 60) {
        return Err(Error::invalid(format!(
            "a lifetime is at most 365 days ({MAX_TTL_MINUTES} minutes)"
        )));
    }
    Ok(seconds.map(Duration::from_secs))
}

/// Opens each Link that is not active. One that is stays as it is, unless requests opened it: then
/// it becomes the operator's, so that no job's end closes it.
pub fn open(
    db: &Db<'_>,
    by: Author<'_>,
    keys: &[LinkKey],
    ttl: Option<Duration>,
) -> Result<Touched> {
    let mut touched = Touched::default();
    for key in keys {
        nodes::require_linkable(db, key)?;
        match live(db, key)? {
            Some(link) if link.managed_by == Manager::Request => {
                touched.push(take_over(db, by, &link, ttl)?, true)
            }
            Some(link) => touched.push(link.id, false),
            None => touched.push(create(db, by, key, ttl, Manager::Operator)?, true),
        }
    }
    require_room(db, &touched).map(|()| touched)
}

/// For a key that has no live Link.
pub fn create(
    db: &Db<'_>,
    by: Author<'_>,
    key: &LinkKey,
    ttl: Option<Duration>,
    manager: Manager,
) -> Result<Uuid> {
    if let Some(lapsed) =
        db.effective_link(key)?.filter(|link| link.desired_state == DesiredState::Active)
    {
        db.end_policy(lapsed.id, None)?;
        db.emit("link.expired", lapsed.id, &describe(key))?;
    }
    let id =
        db.insert_policy(&NewPolicy { key, ttl, reason: by.reason, actor: by.actor, manager })?;
    by.did(db, "link.create", id, timed(db, key, ttl)).map(|()| id)
}

pub fn require_room(db: &Db<'_>, touched: &Touched) -> Result<()> {
    if touched.changed.is_empty() { Ok(()) } else { require_room_for(db, 0) }
}

pub fn require_room_for(db: &Db<'_>, more: usize) -> Result<()> {
    if db.count_open_links()? + more > MAX_OPEN_LINKS {
        let detail = format!("a hub holds at most {MAX_OPEN_LINKS} open Links");
        return Err(Error::conflict("too-many-links", detail).hint("disable some first"));
    }
    Ok(())
}

/// Makes each Link end `ttl` from now, be that later or sooner.
pub fn extend(db: &Db<'_>, by: Author<'_>, keys: &[LinkKey], ttl: Duration) -> Result<Touched> {
    let mut touched = Touched::default();
    for key in keys {
        nodes::require_ends(db, key)?;
        let Some(link) = live(db, key)? else {
            let error = Error::conflict("link-not-active", format!("{key} is not open"));
            return Err(error.hint("`smm link add` opens it"));
        };
        if link.managed_by == Manager::File {
            let error = Error::conflict(
                "link-in-file",
                format!("{key} is the policy file's, and has no end"),
            );
            return Err(error.hint("take it out of the file, or `smm link disable` it"));
        }
        touched.push(take_over(db, by, &link, Some(ttl))?, true);
        if db.longest_hold(key)?.is_some_and(|hold| hold.ends_at > db.now + ttl) {
            touched.warnings.push(format!(
                "an approved request keeps {key} open for longer; `smm link disable` ends that too"
            ));
        }
    }
    Ok(touched)
}

pub fn set_lifetime(db: &Db<'_>, link: &Link, ttl: Option<Duration>) -> Result<()> {
    db.set_lifetime(link.id, ttl)?;
    db.emit("link.extended", link.id, &timed(db, &link.key()?, ttl))
}

/// Stops new connections, and gives live ones `grace`. With none, it takes connections again.
pub fn drain(
    db: &Db<'_>,
    by: Author<'_>,
    link: &Link,
    grace: Option<Duration>,
    touched: &mut Touched,
) -> Result<()> {
    let differs = grace.is_some() != link.drains_until.is_some();
    touched.push(link.id, differs);
    if !differs {
        return Ok(());
    }
    db.set_drain(link.id, grace.map(|grace| db.now + grace))?;
    by.did(
        db,
        if grace.is_some() { "link.drain" } else { "link.reopen" },
        link.id,
        describe(&link.key()?),
    )
}

/// An operator's disable, which also ends whatever would open these Links again.
pub fn disable(db: &Db<'_>, by: Author<'_>, selection: &Selection) -> Result<Touched> {
    let (mut touched, selected) = (Touched::default(), select(db, selection)?);
    for link in &selected {
        let is_active = link.desired_state == DesiredState::Active;
        if is_active {
            end(db, by, link)?;
        }
        touched.push(link.id, is_active);
    }
    let named = match selection {
        Selection::Links(set) => set.keys()?,
        Selection::Id(id) => vec![db.link(*id)?.key()?],
        Selection::Node(_) | Selection::All => Vec::new(),
    };
    touched.warnings = access::cut(db, by, |key| match selection {
        Selection::All => true,
        Selection::Node(node) => key.touches(node),
        Selection::Links(_) | Selection::Id(_) => named.contains(key),
    })?;
    touched.suspended_grants = touched.warnings.len();
    holds::hold(db, by, selection, &mut touched)?;
    if let (Selection::Links(set), true) = (selection, touched.changed.is_empty()) {
        touched.warnings.extend(open_between(db, &set.source_node_id, &set.target_node_id)?);
    }
    Ok(touched)
}

/// Ends one Link that is wanted, and nothing else.
pub fn end(db: &Db<'_>, by: Author<'_>, link: &Link) -> Result<()> {
    db.end_policy(link.id, Some(by.actor))?;
    by.did(db, "link.disable", link.id, describe(&link.key()?))
}

fn take_over(db: &Db<'_>, by: Author<'_>, link: &Link, ttl: Option<Duration>) -> Result<Uuid> {
    db.set_manager(link.id, Manager::Operator)?;
    set_lifetime(db, link, ttl)?;
    by.did(db, "link.extend", link.id, timed(db, &link.key()?, ttl)).map(|()| link.id)
}

/// The fields that name a Link in an event or an audit record.
pub fn describe(key: &LinkKey) -> Value {
    json!({"sourceNodeId": key.source(), "targetNodeId": key.target(), "protocol": key.protocol(), "port": key.port()})
}

pub fn live(db: &Db<'_>, key: &LinkKey) -> Result<Option<Link>> {
    Ok(db.effective_link(key)?.filter(|link| is_live(db, link)))
}

/// Wanted, and not past its deadline.
pub fn is_live(db: &Db<'_>, link: &Link) -> bool {
    link.desired_state == DesiredState::Active && link.expires_at.is_none_or(|end| end > db.now)
}

/// A disable that misses what the operator meant must not look like success.
pub fn select(db: &Db<'_>, selection: &Selection) -> Result<Vec<Link>> {
    match selection {
        Selection::All => db.open_links(LinkFilter::default()),
        Selection::Node(node) => {
            nodes::require_known(db, node)?;
            db.links_of(node)
        }
        Selection::Id(id) => {
            let link = db.link(*id)?;
            match db.effective_link(&link.key()?)? {
                Some(newer) if newer.id != *id && newer.desired_state == DesiredState::Active => {
                    let detail = format!("{id} has ended, but {} was opened again", link.key()?);
                    let hint = format!("`smm link disable {}` closes that", newer.id);
                    Err(Error::conflict("link-superseded", detail).hint(hint).policy(newer))
                }
                _ => Ok(vec![link]),
            }
        }
        Selection::Links(set) => {
            let keys = set.keys()?;
            let found = keys.iter().filter_map(|key| db.effective_link(key).transpose());
            let found = found.collect::<Result<Vec<Link>>>()?;
            let has_grant = keys.iter().any(|key| matches!(db.grant_for(key), Ok(Some(_))));
            let is_in_file = keys.iter().any(|key| matches!(db.file_link(key), Ok(Some(_))));
            if found.is_empty() && !has_grant && !is_in_file {
                Err(no_such_link(db, set, &keys[0])?)
            } else {
                Ok(found)
            }
        }
    }
}

fn no_such_link(db: &Db<'_>, set: &LinkSet, first: &LinkKey) -> Result<Error> {
    nodes::require_ends(db, first)?;
    let more = if set.ports.len() > 1 { ", nor on the other ports" } else { "" };
    let error = Error::not_found("unknown-link", format!("there is no Link {first}{more}"));
    Ok(error.hint(
        open_between(db, first.source(), first.target())?
            .unwrap_or("nothing is open between these two".into()),
    ))
}

/// For the operator who has the direction, the protocol or the port wrong.
pub fn open_between(db: &Db<'_>, one: &NodeId, other: &NodeId) -> Result<Option<String>> {
    let near = db.links_of(one)?;
    let keys = near.iter().filter(|link| is_live(db, link)).filter_map(|link| link.key().ok());
    let keys: Vec<String> =
        keys.filter(|key| key.touches(other)).take(8).map(|key| key.to_string()).collect();
    Ok((!keys.is_empty()).then(|| format!("open between these two: {}", keys.join(", "))))
}

fn timed(db: &Db<'_>, key: &LinkKey, ttl: Option<Duration>) -> Value {
    let mut details = describe(key);
    details["expiresAt"] = json!(ttl.map(|ttl| db.now + ttl));
    details
}
