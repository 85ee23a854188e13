//! The operators whom the provider vouches for: their names, their rights, and their end.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use smm_api::{Role, SsoPerson};
use smm_model::access::Rights;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use crate::commands::change::Change;
use crate::commands::{devices, logins};
use crate::error::{Error, Result};
use crate::identity::sso::Vouched;
use crate::store::{Identity, Principal};

/// The issuer and the subject alone say who a person is. `user` only suggests a new one's names.
pub fn find_or_add(
    change: &Change<'_>,
    issuer: &str,
    subject: &str,
    user: &str,
) -> Result<Identity> {
    if let Some(name) = change.sso_name(issuer, subject)? {
        return devices::require(change, &name);
    }
    let plain = user.replace(['.', '_'], "-");
    let name = first_free(|suffix| {
        let name: NodeId = format!("{plain}{suffix}").parse()?;
        Ok(change.identity(false, &name)?.is_none().then_some(name))
    })?;
    let actor = first_free(|suffix| {
        let actor = format!("sso{suffix}:{user}");
        Ok((!change.is_sso_actor(&actor)?).then_some(actor))
    })?;
    let person = SsoPerson {
        actor,
        issuer: issuer.into(),
        subject: subject.into(),
        groups: BTreeSet::new(),
    };
    change.invite(&Principal { role: Role::Operator, ..Principal::of_agent(name.clone()) })?;
    change.put_sso_person(&name, &person)?;
    change.did(
        "identity.add",
        &name,
        json!({"role": Role::Operator, "issuer": issuer, "subject": subject}),
    )?;
    devices::require(change, &name)
}

/// Gives the person the roles of these groups. With none, their logins end.
pub fn set_groups(
    change: &mut Change<'_>,
    identity: &Identity,
    groups: &BTreeSet<String>,
) -> Result<Rights> {
    let (Principal { name, sso, rights: before, .. }, rights) =
        (&identity.principal, change.rights_of_groups(groups)?);
    if let Some(person) = sso.as_ref().filter(|person| person.groups != *groups) {
        change.put_sso_person(name, &SsoPerson { groups: groups.clone(), ..person.clone() })?;
    }
    if rights != *before {
        change.set_rights(name, &rights)?;
        change.announce(
            "identity.rights-changed",
            "identity.rights",
            name,
            json!({"rights": rights}),
        )?;
        if rights.0.is_empty() {
            identity.standing().try_for_each(|login| logins::end(change, login))?;
            devices::stop_work_of(change, &identity.principal, "left with no role")?;
        }
    }
    Ok(rights)
}

/// After a group's role has changed.
pub fn follow_roles(change: &mut Change<'_>) -> Result<()> {
    let issuer = change.sso_provider()?.map(|provider| provider.settings.issuer);
    for identity in change.devices()? {
        if let Some(person) = &identity.principal.sso {
            // The groups of a former provider mean nothing at this one.
            let groups = person.groups.iter().filter(|_| Some(&person.issuer) == issuer.as_ref());
            set_groups(change, &identity, &groups.cloned().collect())?;
        }
    }
    Ok(())
}

/// Takes what the provider said of a login when it was asked at `asked_at`. `None` is a refusal.
pub fn confirm(
    change: &mut Change<'_>,
    enrolment: Uuid,
    vouched: Option<Vouched>,
    asked_at: Time,
) -> Result<()> {
    let (Some(enrolled), Some(provider)) = (change.enrolled(enrolment)?, change.sso_provider()?)
    else {
        return Ok(());
    };
    let (identity, person) =
        (devices::require(change, &enrolled.login.name)?, &enrolled.principal.sso);
    match vouched.filter(|it| person.as_ref().is_some_and(|person| person.subject == it.subject)) {
        Some(vouched) => {
            change.confirm_login(
                enrolment,
                asked_at + Duration::from_secs(provider.settings.recheck_seconds),
            )?;
            set_groups(change, &identity, &vouched.groups).map(drop)
        }
        None => {
            change.by.reason = "the provider no longer vouches for it".into();
            logins::end(change, &enrolled.login)?;
            if !identity
                .logins
                .iter()
                .any(|it| it.enrolment != enrolment && it.is_in_use(change.now))
            {
                devices::stop_work_of(change, &identity.principal, "refused by the provider")?;
            }
            Ok(())
        }
    }
}

pub fn end_login(change: &Change<'_>, enrolment: Uuid) -> Result<()> {
    change.enrolled(enrolment)?.map_or(Ok(()), |enrolled| logins::end(change, &enrolled.login))
}

pub fn end_all_logins(change: &Change<'_>) -> Result<()> {
    change.sso_logins()?.iter().try_for_each(|login| end_login(change, login.enrolment))
}

/// Lets a person who was revoked sign in again. Gives whether anything changed.
pub fn admit(change: &Change<'_>, name: &NodeId) -> Result<bool> {
    let identity = devices::require(change, name)?;
    if identity.principal.sso.is_none() {
        return Err(Error::invalid(format!("{name} does not use single sign-on"))
            .hint(format!("`smm operator reenroll {name}` prints a new code")));
    }
    if identity.revoked {
        change.readmit(name)?;
        change.announce("identity.admitted", "identity.admit", name, json!({}))?;
    }
    Ok(identity.revoked)
}

/// Tries no suffix, and then `-2`, `-3` and so on.
fn first_free<T>(attempt: impl Fn(&str) -> Result<Option<T>>) -> Result<T> {
    let mut suffixes =
        [String::new()].into_iter().chain((2..1000).map(|number| format!("-{number}")));
    let found = suffixes.find_map(|suffix| attempt(&suffix).transpose());
    found.unwrap_or_else(|| Err(Error::forbidden("too many people have this user name")))
}
