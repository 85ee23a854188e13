//! The several logins of one operator or automation: adding, rotating and revoking one.

use std::time::Duration;

use serde_json::json;
use smm_api::{DEFAULT_OVERLAP_SECONDS, DeviceStatus, MAX_LOGINS, MAX_OVERLAP_SECONDS};
use smm_model::access::Right;
use smm_model::text::nearest;
use smm_model::{NodeId, Time};

use super::change::Change;
use super::claims;
use super::devices::{self, Revoked};
use crate::error::{Error, Kind, Result};
use crate::identity::access::require_one;
use crate::store::{Identity, LoginRow, LoginTerms};
use crate::views::device_status;

/// An identity whose logins the caller may manage.
pub struct Holder {
    pub identity: Identity,
    /// The login that calls, if the identity is the caller's own.
    own: Option<LoginRow>,
}

/// Any operator manages its own logins.
pub fn claim(change: &mut Change<'_>, name: &NodeId) -> Result<Holder> {
    let calling = change.caller.as_ref().and_then(|caller| caller.proof.enrolment());
    let own = calling.map(|it| change.login(it)).transpose()?.flatten();
    let own = own.filter(|login| login.name == *name);
    if own.is_none() {
        change.caller.as_ref().map_or(Ok(()), |caller| require_one(caller, &[Right::Admin]))?;
        change.claim(|db, actor| claims::operators::manage(db, actor, name))?;
    }
    Ok(Holder { identity: devices::require(change, name)?, own })
}

/// Gives the terms to issue a code on.
pub fn add(change: &Change<'_>, holder: &Holder, label: &NodeId) -> Result<LoginTerms> {
    let (terms, name) = (holder.terms(change, label, None)?, &holder.identity.principal.name);
    if holder.identity.login(label).is_some_and(|it| it.is_in_use(change.now)) {
        return Err(taken(name, label));
    }
    change.did("login.add", name, json!({"device": label})).map(|()| terms)
}

/// The overlap begins now. Rotating again gives another code, and never a later end.
pub fn rotate(
    change: &Change<'_>,
    holder: &Holder,
    label: Option<&NodeId>,
    overlap_seconds: Option<u64>,
) -> Result<(LoginTerms, Time)> {
    let overlap = match overlap_seconds.unwrap_or(DEFAULT_OVERLAP_SECONDS) {
        seconds @ 1..=MAX_OVERLAP_SECONDS => Duration::from_secs(seconds),
        _ => return Err(Error::invalid("an overlap is from 1 second to 30 days")),
    };
    let old = label.map_or_else(|| holder.only_login(change.now), |it| holder.require(it))?;
    if old.is_revoked || old.is_replaced {
        let fate = if old.is_revoked { "revoked" } else { "replaced" };
        let error = Error::invalid(format!("the login on {} has been {fate} already", old.label));
        return Err(error.hint("`smm device add` prints a code for a new one"));
    }
    let terms = holder.terms(change, &old.label, Some(old))?;
    change.retire_login(old.enrolment, change.now + overlap)?;
    change.void_login_codes(&old.name, &old.label)?;
    let ends_at = old.ends_at().min(change.now + overlap);
    let details = json!({"device": old.label, "endsAt": ends_at});
    change.announce("login.rotated", "login.rotate", &old.name, details).map(|()| (terms, ends_at))
}

/// Ends one login, or withdraws the code for one.
pub fn revoke_labelled(
    change: &mut Change<'_>,
    holder: &Holder,
    label: &NodeId,
) -> Result<Revoked> {
    let name = &holder.identity.principal.name;
    if holder.identity.login(label).is_none_or(|it| it.is_revoked)
        && change.void_login_codes(name, label)?
    {
        change.did("login.withdraw", name, json!({"device": label}))?;
        return Ok(Revoked {
            changed: true,
            voided_codes: vec![name.clone()],
            ..Revoked::default()
        });
    }
    revoke(change, holder.require(label)?)
}

/// Nobody can tell which login issued a code or began an order, so all of the operator's stop.
/// An operator with no login left, and no way to get one, is revoked.
pub fn revoke(change: &mut Change<'_>, login: &LoginRow) -> Result<Revoked> {
    if change.login(login.enrolment)?.is_none_or(|it| it.is_revoked) {
        return Ok(Revoked::default());
    }
    end(change, login)?;
    let identity = devices::require(change, &login.name)?;
    let stopped = match login.is_in_use(change.now) {
        true => devices::stop_work_of(change, &identity.principal, "revoked")?,
        false => Revoked { changed: true, ..Revoked::default() },
    };
    if identity.principal.sso.is_none()
        && identity.standing().next().is_none()
        && !change.names_with_codes()?.contains(&login.name)
    {
        devices::revoke(change, false, &login.name)?;
    }
    Ok(stopped)
}

/// Ends the login, and nothing that was done with it.
pub fn end(change: &Change<'_>, login: &LoginRow) -> Result<()> {
    change.revoke_login(login.enrolment)?;
    change.void_login_codes(&login.name, &login.label)?;
    change.announce("login.revoked", "login.revoke", &login.name, json!({"device": login.label}))
}

/// Before a login is stored: frees its label, and forgets the oldest of those that are over.
pub fn make_room(change: &Change<'_>, identity: &Identity, terms: &LoginTerms) -> Result<()> {
    let (now, label) = (change.now, &terms.label);
    match identity.login(label) {
        Some(old) if !old.is_in_use(now) => change.forget_login(old.enrolment)?,
        Some(old) if terms.replaces == Some(old.enrolment) => {
            let free = identity.free_label(&format!("{label:.48}-old"))?;
            change.note_replaced(old.enrolment, &free)?;
        }
        Some(_) => return Err(taken(&identity.principal.name, label)),
        None => {}
    }
    require_room(identity, terms.replaces.is_some(), now)?;
    let mut over = Vec::from_iter(identity.logins.iter().filter(|it| !it.is_in_use(now)));
    over.sort_by_key(|login| std::cmp::Reverse(login.created_at));
    over.iter().skip(MAX_LOGINS).try_for_each(|login| change.forget_login(login.enrolment))
}

impl Holder {
    fn terms(
        &self,
        change: &Change<'_>,
        label: &NodeId,
        replaces: Option<&LoginRow>,
    ) -> Result<LoginTerms> {
        let (principal, replaces) = (&self.identity.principal, replaces.map(|it| it.enrolment));
        let name = &principal.name;
        devices::require_local(principal)?;
        let status = device_status(&self.identity, change.now);
        if self.identity.revoked
            || (status == DeviceStatus::Invited && self.identity.logins.is_empty())
        {
            return Err(Error::invalid(format!("{name} is {status}, and has no login to add to"))
                .hint(format!("`smm operator reenroll {name}` prints a code for its first")));
        }
        if let Some(own) = &self.own
            && own.retires_at.is_some()
            && replaces != Some(own.enrolment)
        {
            return Err(Error::forbidden("this login has been rotated, and can make no other")
                .hint("use the login that replaces it"));
        }
        require_room(&self.identity, replaces.is_some(), change.now)?;
        Ok(LoginTerms {
            label: label.clone(),
            replaces,
            ends_by: self.own.as_ref().zip(principal.lifetime).map(|(own, _)| own.expires_at),
            asked_from: self.own.as_ref().map(|own| own.label.clone()),
            handed_out_by: self
                .own
                .as_ref()
                .and_then(|own| own.added_by.clone())
                .filter(|it| Some(it) != self.identity.added_by.as_ref()),
        })
    }

    fn only_login(&self, now: Time) -> Result<&LoginRow> {
        let current = self.identity.standing().filter(|it| !it.is_replaced && it.is_in_use(now));
        match (&self.own, &Vec::from_iter(current)[..]) {
            (Some(own), _) => Ok(own),
            (None, [only]) => Ok(only),
            _ => Err(Error::invalid("say which device's login to rotate")
                .hint("`smm device list` shows them")),
        }
    }

    fn require(&self, label: &NodeId) -> Result<&LoginRow> {
        self.identity.login(label).ok_or_else(|| {
            let near =
                nearest(label.as_str(), self.identity.logins.iter().map(|it| it.label.as_str()));
            let guess = near.map_or(String::new(), |label| format!("did you mean \"{label}\"? "));
            let detail =
                format!("{} has no device named \"{label}\"", self.identity.principal.name);
            Error::new(Kind::UnknownDevice, detail)
                .hint(format!("{guess}`smm device list` shows them all"))
        })
    }
}

/// A rotation may pass the limit for its overlap, but rotating again and again cannot fill the hub.
fn require_room(identity: &Identity, is_rotation: bool, now: Time) -> Result<()> {
    let alike = |login: &&LoginRow| login.is_in_use(now) && login.is_replaced == is_rotation;
    if identity.logins.iter().filter(alike).count() < MAX_LOGINS {
        return Ok(());
    }
    let which = if is_rotation { "replaced logins that still work" } else { "devices" };
    let detail = format!("{} has {MAX_LOGINS} {which}, which is the most", identity.principal.name);
    Err(Error::new(Kind::DeviceExists, detail).hint("`smm device revoke` ends one"))
}

fn taken(name: &NodeId, label: &NodeId) -> Error {
    Error::new(Kind::DeviceExists, format!("{name} has a device named {label} already"))
        .hint("choose another name, or give it a new login with `smm device rotate`")
}
