//! Operators and automations.

use std::time::Duration;

use serde_json::json;
use smm_api::{AddDevice, Device, DeviceStatus, Role};
use smm_model::text::nearest;
use smm_model::{NodeId, Time};

use super::enrolment;
use crate::error::{Error, Result};
use crate::links::Author;
use crate::nodes;
use crate::store::{Db, Identity, Rights};

const MAX_LIFETIME_SECONDS: u64 = 3653 * 24 * 60 * 60;

/// Gives whether anything changed, and the rights to issue a code for unless it is active.
pub fn add(db: &Db<'_>, by: Author<'_>, request: &AddDevice) -> Result<(bool, Option<Rights>)> {
    if request
        .lifetime_seconds
        .is_some_and(|seconds| !(1..=MAX_LIFETIME_SECONDS).contains(&seconds))
    {
        return Err(Error::invalid("a lifetime is from 1 second to 10 years"));
    }
    let source =
        request.source_node_id.as_ref().map(|id| nodes::require_present(db, id)).transpose()?;
    let rights = Rights {
        name: request.device_id.clone(),
        role: if source.is_some() { Role::Automation } else { Role::Operator },
        read_only: request.read_only || source.is_some(),
        source: source.map(|node| node.id),
        lifetime: request.lifetime_seconds.map(Duration::from_secs),
    };
    let existing = db.identity(false, &rights.name)?;
    match existing.map(|identity| (status(&identity, db.now), identity.rights == rights)) {
        Some((DeviceStatus::Active, true)) => Ok((false, None)),
        Some((DeviceStatus::Invited, true)) => Ok((false, Some(rights))),
        Some((DeviceStatus::Active, false)) => {
            let detail = format!("{} exists with another role or other options", rights.name);
            Err(Error::conflict("device-exists", detail)
                .hint("revoke it first, or choose another name"))
        }
        _ => invite(db, by, &rights).map(|()| (true, Some(rights))),
    }
}

/// Revokes it, and makes it ready for a new code with the same rights.
pub fn reenroll(db: &Db<'_>, by: Author<'_>, name: &NodeId) -> Result<Rights> {
    let rights = require(db, name)?.rights;
    rights.source.as_ref().map(|id| nodes::require_present(db, id)).transpose()?;
    enrolment::revoke(db, by, false, name)?;
    invite(db, by, &rights).map(|()| rights)
}

pub fn require(db: &Db<'_>, name: &NodeId) -> Result<Identity> {
    if let Some(identity) = db.identity(false, name)? {
        return Ok(identity);
    }
    let devices = db.devices()?;
    let near = nearest(name.as_str(), devices.iter().map(|device| device.rights.name.as_str()));
    let guess = near.map_or(String::new(), |name| format!("did you mean \"{name}\"? "));
    let error =
        Error::not_found("unknown-device", format!("no operator or automation named \"{name}\""));
    Err(error.hint(format!("{guess}`smm operator list` and `smm automation list` show them all")))
}

pub fn view(identity: Identity, now: Time) -> Device {
    let status = status(&identity, now);
    let Identity { rights, expires_at, created_at, .. } = identity;
    Device {
        device_id: rights.name,
        role: rights.role,
        read_only: rights.read_only,
        source_node_id: rights.source,
        status,
        lifetime_seconds: rights.lifetime.map(|life| life.as_secs()),
        expires_at,
        created_at,
    }
}

fn invite(db: &Db<'_>, by: Author<'_>, rights: &Rights) -> Result<()> {
    db.invite(rights)?;
    let details =
        json!({"role": rights.role, "readOnly": rights.read_only, "sourceNodeId": rights.source});
    by.did(db, "identity.add", &rights.name, details)
}

fn status(identity: &Identity, now: Time) -> DeviceStatus {
    match identity.expires_at {
        _ if identity.revoked => DeviceStatus::Revoked,
        None => DeviceStatus::Invited,
        Some(end) if end < now => DeviceStatus::Expired,
        Some(_) => DeviceStatus::Active,
    }
}
