//! Setting the provider, and mapping its groups to roles.

use std::time::Duration;

use serde_json::json;
use smm_api::{MapGroup, SsoRole};
use smm_model::text::{nearest, quoted};

use super::people;
use crate::commands::change::Change;
use crate::commands::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::identity::sso::is_group;
use crate::store::{Db, ProviderRow};

/// The subject of the audit's records about the provider.
pub const SUBJECT: &str = "sso";
const MAX_ROLES: usize = 200;

pub fn require_provider(db: &Db<'_>) -> Result<ProviderRow> {
    db.sso_provider()?.ok_or_else(|| {
        Error::new(Kind::SsoOff, "this hub has no single sign-on")
            .hint("an admin sets it up with `smm sso set`")
    })
}

/// Gives whether anything changed.
pub fn set(change: &mut Change<'_>, mut new: ProviderRow) -> Result<bool> {
    match change.sso_provider()? {
        Some(old) if old.settings.issuer != new.settings.issuer => {
            let detail = format!(
                "the provider is {}, and another's groups must not get its roles",
                old.settings.issuer
            );
            return Err(Error::invalid(detail)
                .hint("run `smm sso off` first, and then map the groups again"));
        }
        Some(old) if old.is_same_client(&new.settings) => {
            new.client_secret = new.client_secret.or(old.client_secret.clone());
            if old == (ProviderRow { created_by: old.created_by.clone(), ..new.clone() }) {
                return Ok(false);
            }
            // Counted from when each was last confirmed.
            let less = Duration::from_secs(
                old.settings.recheck_seconds.saturating_sub(new.settings.recheck_seconds),
            );
            for login in change.sso_logins()? {
                change.confirm_login(login.enrolment, login.confirmed_until - less)?;
            }
        }
        _ => people::end_all_logins(change)?,
    }
    change.put_sso_provider(&new)?;
    change.announce("sso.set", "sso.set", SUBJECT, json!(new.settings)).map(|()| true)
}

pub fn turn_off(change: &mut Change<'_>) -> Result<bool> {
    if !change.delete_sso_provider()? {
        return Ok(false);
    }
    people::follow_roles(change)?;
    change.announce("sso.off", "sso.off", SUBJECT, json!({})).map(|()| true)
}

/// In place of any role that the group has.
pub fn map(change: &mut Change<'_>, MapGroup { group, rights, .. }: &MapGroup) -> Result<bool> {
    require_provider(change)?;
    if !is_group(group) {
        return Err(Error::invalid("a group's name has 1 to 255 printable characters"));
    }
    rights.check()?;
    for node in rights.scope.nodes().filter(|node| !node.is_hub()) {
        lookup::require_present(change, node)?;
    }
    let roles = change.sso_roles()?;
    match roles.iter().find(|role| role.group == *group) {
        Some(old) if old.rights == *rights => return Ok(false),
        None if roles.len() >= MAX_ROLES => {
            let error = Error::invalid(format!("at most {MAX_ROLES} groups have a role"));
            return Err(error.hint("`smm sso unmap` removes one"));
        }
        _ => {}
    }
    let (created_by, created_at) = (change.by.actor.clone(), change.now);
    change.put_sso_role(&SsoRole {
        group: group.clone(),
        rights: rights.clone(),
        created_by,
        created_at,
    })?;
    people::follow_roles(change)?;
    let details = json!({"group": group, "rights": rights});
    change.announce("sso.mapped", "sso.map", role_subject(group), details).map(|()| true)
}

/// A slip in the name is refused, as it would leave the group its role.
pub fn unmap(change: &mut Change<'_>, group: &str) -> Result<()> {
    let roles = change.sso_roles()?;
    if !roles.iter().any(|role| role.group == group) {
        let near = nearest(
            group,
            roles.iter().map(|role| role.group.as_str()).filter(|_| is_group(group)),
        );
        let guess = near.map_or(String::new(), |group| format!("did you mean {}? ", quoted(group)));
        return Err(Error::new(
            Kind::UnknownGroup,
            format!("the group {} has no role", quoted(group)),
        )
        .hint(format!("{guess}`smm sso show` lists those that have one")));
    }
    change.delete_sso_role(group)?;
    people::follow_roles(change)?;
    change.announce("sso.unmapped", "sso.unmap", role_subject(group), json!({"group": group}))
}

pub fn role_subject(group: &str) -> String {
    format!("group:{group}")
}
