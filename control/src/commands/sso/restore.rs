//! Keeps a restore from letting in anyone whom the hub has shut out since the backup.

use smm_model::access::{Deed, Right, Rights};
use strum::VariantArray;

use super::{people, settings};
use crate::commands::change::Change;
use crate::commands::devices;
use crate::error::Result;
use crate::store::{Closings, Db};

pub fn keep_closed(change: &mut Change<'_>, present: &Db<'_>, since: &Closings) -> Result<()> {
    let is_reset = since.may_name(settings::SUBJECT);
    if let Some(own) = change.sso_provider()?.filter(|_| is_reset) {
        match present.sso_provider()?.filter(|now| now.settings.issuer == own.settings.issuer) {
            Some(now) => change.put_sso_provider(&now)?,
            None => _ = settings::turn_off(change)?,
        }
    }
    let (roles, fleet) = (present.sso_roles()?, change.fleet()?);
    for role in change.sso_roles()? {
        let now = Rights(
            roles.iter().filter(|it| it.group == role.group).map(|it| it.rights.clone()).collect(),
        );
        let is_kept = now.allow(Right::VARIANTS, &Deed::Hand(role.rights), &fleet);
        if !is_kept && (is_reset || since.may_name(settings::role_subject(&role.group))) {
            settings::unmap(change, &role.group)?;
        }
    }
    // The backup may never have heard of them, and would take them for new.
    for identity in
        present.devices()?.into_iter().filter(|it| it.revoked && since.may_name(&it.principal.name))
    {
        if let Some(person) = identity.principal.sso {
            let user = person.actor.rsplit(':').next().unwrap_or_default();
            let own = people::find_or_add(change, &person.issuer, &person.subject, user)?;
            devices::revoke(change, false, &own.principal.name)?;
        }
    }
    Ok(())
}
