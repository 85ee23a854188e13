//! `smm key` and `smm trust`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use smm_api::{AddKey, AddTrust, DEFAULT_KEY_SECONDS, KeyKind, KeyName, KeyStatus};
use smm_model::access::Tags;
use smm_model::text::nearest;
use smm_model::{NodeId, Time};

use super::change::Change;
use super::nodes;
use crate::error::{Error, Kind, Result};
use crate::identity::codes::{Registrar, hash};
use crate::store::{Db, KeyRow, NodeState};

const MAX_KEYS: usize = 1000;
const MAX_KEY_SECONDS: u64 = 3653 * 24 * 60 * 60;
const MAX_USES: u64 = 1_000_000_000;

#[derive(Serialize, Deserialize)]
pub struct Revoked {
    pub changed: bool,
    pub removed_nodes: Vec<NodeId>,
}

/// Gives the moment from which, with the request's idempotency key, its secret follows.
pub fn add_key(change: &Change<'_>, registrar: &Registrar<'_>, asked: &AddKey) -> Result<Time> {
    let seconds = asked.lifetime_seconds.unwrap_or(DEFAULT_KEY_SECONDS);
    if !(1..=MAX_KEY_SECONDS).contains(&seconds) {
        return Err(Error::invalid("a key lasts from 1 second to 10 years"));
    } else if asked.max_uses.is_some_and(|uses| !(1..=MAX_USES).contains(&uses)) {
        return Err(Error::invalid(format!("a key's limit of uses is from 1 to {MAX_USES}")));
    }
    let secret = registrar.authority.token(asked.idempotency_key, change.now);
    let key = KeyRow {
        token_hash: Some(hash(&secret).as_ref().into()),
        ephemeral: asked.ephemeral,
        max_uses: asked.max_uses,
        expires_at: Some(change.now + Duration::from_secs(seconds)),
        ..blank(change, KeyKind::Key, &asked.name, &asked.tags)
    };
    add(change, &key).map(|()| change.now)
}

/// False if it is there already, on the same terms.
pub fn add_trust(
    change: &Change<'_>,
    AddTrust { name, trust, tags, .. }: &AddTrust,
) -> Result<bool> {
    let key = KeyRow { trust: Some(trust.clone()), ..blank(change, KeyKind::Trust, name, tags) };
    match change.key(&key.id)? {
        Some(old) if !old.is_revoked && (&old.trust, &old.tags) == (&key.trust, tags) => Ok(false),
        _ => add(change, &key).map(|()| true),
    }
}

pub fn revoke(change: &mut Change<'_>, id: &KeyName, with_nodes: bool) -> Result<Revoked> {
    let (key, removed_nodes) = (require(change, id)?, doomed_nodes(change, id, with_nodes)?);
    let changed = !key.is_revoked || !removed_nodes.is_empty();
    if changed {
        change.put_key(&KeyRow { is_revoked: true, ..key })?;
        change.announce(
            "key.revoked",
            "key.revoke",
            &id.name,
            json!({"kind": id.kind, "removedNodes": removed_nodes}),
        )?;
    }
    removed_nodes.iter().try_for_each(|node| nodes::remove(change, node).map(drop))?;
    Ok(Revoked { changed, removed_nodes })
}

/// Those that revoking it removes. An earlier key of the same name counts as this one.
pub fn doomed_nodes(db: &Db<'_>, id: &KeyName, with_nodes: bool) -> Result<Vec<NodeId>> {
    require(db, id)?;
    let own = db
        .nodes()?
        .into_iter()
        .filter(|it| it.origin.key.as_ref() == Some(id) && it.state != NodeState::Removing);
    Ok(own.filter(|_| with_nodes).map(|node| node.id).collect())
}

/// For a node's quarantine. Gives whether that is news, or `None` if the key is over anyway.
pub fn suspend(change: &Change<'_>, id: &KeyName, node: &NodeId) -> Result<Option<bool>> {
    let Some(key) = change.key(id)?.filter(|key| key.is_in_use(change.now)) else {
        return Ok(None);
    };
    if key.suspended_with.is_empty() {
        change.announce(
            "key.suspended",
            "key.suspend",
            &id.name,
            json!({"kind": id.kind, "nodeId": node}),
        )?;
    }
    change.suspend_key(id, node).map(Some)
}

/// As far as this node suspends it, or wholly. True if it is in use again.
pub fn resume(change: &Change<'_>, id: &KeyName, node: Option<&NodeId>) -> Result<bool> {
    let is_back = change.resume_key(id, node)?
        & (require(change, id)?.status(change.now) == KeyStatus::Active);
    if is_back {
        change.announce("key.resumed", "key.resume", &id.name, json!({"kind": id.kind}))?;
    }
    Ok(is_back)
}

pub fn require(db: &Db<'_>, id: &KeyName) -> Result<KeyRow> {
    if let Some(key) = db.key(id)? {
        return Ok(key);
    }
    let all = db.keys()?;
    let near = nearest(
        id.name.as_str(),
        all.iter().filter(|it| it.id.kind == id.kind).map(|it| it.id.name.as_str()),
    );
    let guess = near.map_or(String::new(), |name| format!("did you mean \"{name}\"? "));
    Err(unknown(id).hint(format!("{guess}`smm {} list` shows them all", id.kind)))
}

/// It names no other, so a stranger may be shown it.
pub fn unknown(KeyName { kind, name }: &KeyName) -> Error {
    Error::new(Kind::UnknownKey, format!("no {kind} named \"{name}\""))
        .hint(format!("`smm {kind} list` on the hub shows them all"))
}

pub fn require_usable(db: &Db<'_>, key: KeyRow) -> Result<KeyRow> {
    let (id, new) = (&key.id, format!("`smm {} add` on the hub makes a new one", key.id.kind));
    let (kind, flaw, hint) = match key.status(db.now) {
        KeyStatus::Active => return Ok(key),
        KeyStatus::Revoked => (Kind::KeyRevoked, "has been revoked".into(), new),
        KeyStatus::Expired => {
            (Kind::KeyExpired, format!("expired at {:.0}", key.expires_at.unwrap_or(db.now)), new)
        }
        KeyStatus::Spent => {
            (Kind::KeySpent, format!("is spent: its limit of uses is {}", key.uses), new)
        }
        KeyStatus::Suspended => (
            Kind::KeySuspended,
            "is suspended, as a node that it enrolled was put in quarantine".into(),
            format!("`smm {} resume {}` on the hub ends that", id.kind, id.name),
        ),
    };
    Err(Error::new(kind, format!("the {id} {flaw}")).hint(hint))
}

fn add(change: &Change<'_>, key: &KeyRow) -> Result<()> {
    let (all, id @ KeyName { kind, name }) = (change.keys()?, &key.id);
    let in_use = Vec::from_iter(all.iter().filter(|it| it.is_in_use(change.now)));
    nodes::require_few_tags(&key.tags)?;
    if in_use.iter().any(|it| it.id == *id) {
        let hint = format!("choose another name, or first `smm {kind} revoke {name}`");
        return Err(Error::new(Kind::NameTaken, format!("there is a {id} already")).hint(hint));
    } else if in_use.len() >= MAX_KEYS {
        return Err(Error::invalid(format!(
            "a hub holds at most {MAX_KEYS} keys and trusts that are in use"
        )));
    }
    change.resume_key(id, None)?;
    change.put_key(key)?;
    let KeyRow { tags, ephemeral, max_uses, expires_at, trust, .. } = key;
    let details = json!({"kind": kind, "tags": tags, "ephemeral": ephemeral, "maxUses": max_uses, "expiresAt": expires_at, "trust": trust});
    change.announce("key.added", "key.add", name, details)
}

fn blank(change: &Change<'_>, kind: KeyKind, name: &NodeId, tags: &Tags) -> KeyRow {
    KeyRow {
        id: KeyName { kind, name: name.clone() },
        token_hash: None,
        trust: None,
        tags: tags.clone(),
        ephemeral: true,
        uses: 0,
        max_uses: None,
        expires_at: None,
        is_revoked: false,
        reason: change.by.reason.clone(),
        created_by: change.by.actor.clone(),
        created_at: change.now,
        suspended_with: Default::default(),
    }
}
