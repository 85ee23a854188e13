//! The claims of the commands on operators and automations.

use smm_model::NodeId;
use smm_model::access::Right::Admin;
use smm_model::access::{Deed, Rights};

use super::{Claim, Claims};
use crate::store::Db;

/// Adding a name again replaces an invitation that stands, and gives a code for it.
pub fn add(db: &Db<'_>, actor: &str, name: &NodeId, rights: &Rights) -> Claims {
    let is_standing = db.identity(false, name)?.is_some_and(|it| !it.revoked);
    let former = if is_standing { manage(db, actor, name)? } else { Vec::new() };
    Ok(hand(rights).chain(former).collect())
}

/// Any scope holds the rights of a reader, so a reader belongs to whoever added it.
pub fn manage(db: &Db<'_>, actor: &str, name: &NodeId) -> Claims {
    let Some(identity) = db.identity(false, name)? else { return Ok(Vec::new()) };
    let rights = &identity.principal.rights;
    let is_anothers_reader = rights.is_read_only() && identity.added_by.as_deref() != Some(actor);
    Ok(hand(rights).chain(is_anothers_reader.then_some(Claim(&[Admin], Deed::Anything))).collect())
}

/// Whoever chooses the provider or a group's role decides who comes in at all.
pub fn single_sign_on(_: &Db<'_>, _: &str) -> Claims {
    Ok(vec![Claim(&[Admin], Deed::Anything)])
}

fn hand(rights: &Rights) -> impl Iterator<Item = Claim> {
    rights.0.iter().map(|it| Claim(&[Admin], Deed::Hand(it.clone())))
}
