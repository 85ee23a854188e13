//! Operators and automations.

use std::iter::successors;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use smm_api::{AddDevice, DeviceStatus, Role};
use smm_model::NodeId;
use smm_model::text::nearest;

use super::change::Change;
use super::nodes::lookup;
use super::orders::steer;
use crate::error::{Error, Kind, Result};
use crate::store::{Db, Identity, Principal};
use crate::views::device_status;

const MAX_LIFETIME_SECONDS: u64 = 3653 * 24 * 60 * 60;

/// A replay gives only whether it changed anything.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Revoked {
    pub changed: bool,
    #[serde(skip)]
    pub voided_codes: Vec<NodeId>,
    #[serde(skip)]
    pub paused_orders: Vec<u64>,
}

/// Gives whether anything changed, and the rights to issue a code for unless it is active.
pub fn add(change: &mut Change<'_>, request: &AddDevice) -> Result<(bool, Option<Principal>)> {
    if request
        .lifetime_seconds
        .is_some_and(|seconds| !(1..=MAX_LIFETIME_SECONDS).contains(&seconds))
    {
        return Err(Error::invalid("a lifetime is from 1 second to 10 years"));
    }
    let source = request
        .source_node_id
        .as_ref()
        .map(|id| lookup::require_present(change, id))
        .transpose()?;
    let rights = request.rights()?;
    for node in rights.0.iter().flat_map(|it| it.scope.nodes()).filter(|it| !it.is_hub()) {
        lookup::require_present(change, node)?;
    }
    let principal = Principal {
        name: request.device_id.clone(),
        role: if source.is_some() { Role::Automation } else { Role::Operator },
        rights,
        source: source.map(|node| node.id),
        lifetime: request.lifetime_seconds.map(Duration::from_secs),
        sso: None,
    };
    let existing = change.identity(false, &principal.name)?;
    existing.iter().try_for_each(|it| require_local(&it.principal))?;
    match existing
        .map(|identity| (device_status(&identity, change.now), identity.principal == principal))
    {
        Some((DeviceStatus::Active | DeviceStatus::Suspended, true)) => Ok((false, None)),
        Some((DeviceStatus::Invited, true)) => Ok((false, Some(principal))),
        Some((DeviceStatus::Active | DeviceStatus::Suspended, false)) => {
            let detail = format!("{} exists with another role or other options", principal.name);
            Err(Error::new(Kind::DeviceExists, detail)
                .hint("revoke it first, or choose another name"))
        }
        _ => invite(change, &principal, &adder(change, &principal)?)
            .map(|()| (true, Some(principal))),
    }
}

/// Revokes it, and makes it ready for a new code with the same rights and the same adder.
pub fn reenroll(change: &mut Change<'_>, name: &NodeId) -> Result<Principal> {
    let Identity { principal, added_by, .. } = require(change, name)?;
    require_local(&principal)?;
    principal.source.as_ref().map(|id| lookup::require_present(change, id)).transpose()?;
    revoke(change, false, name)?;
    invite(change, &principal, added_by.as_ref().unwrap_or(&change.by.actor)).map(|()| principal)
}

/// Ends the identity's certificates and codes, voids the codes that it issued, and pauses its orders.
pub fn revoke(change: &mut Change<'_>, is_agent: bool, name: &NodeId) -> Result<Revoked> {
    let Some(Identity { principal, revoked: false, .. }) = change.identity(is_agent, name)? else {
        return Ok(Revoked::default());
    };
    change.revoke(&principal)?;
    let revoked = stop_work_of(change, &principal, "revoked")?;
    let mut details = json!({"role": principal.role});
    if !revoked.voided_codes.is_empty() {
        details["voidedCodes"] = json!(revoked.voided_codes);
    }
    change.announce("identity.revoked", "identity.revoke", name, details).map(|()| revoked)
}

/// Voids an operator's unused codes, and pauses its orders. `fate` is what has become of it.
pub fn stop_work_of(change: &mut Change<'_>, principal: &Principal, fate: &str) -> Result<Revoked> {
    let (mut stopped, actor) = (Revoked { changed: true, ..Revoked::default() }, principal.actor());
    if principal.role == Role::Operator {
        stopped.voided_codes.extend(change.void_codes(&actor)?);
        stopped.paused_orders = steer::pause_those_of(change, &actor, fate)?;
    }
    Ok(stopped)
}

pub fn require(db: &Db<'_>, name: &NodeId) -> Result<Identity> {
    if let Some(identity) = db.identity(false, name)? {
        return Ok(identity);
    }
    let devices = db.devices()?;
    let near = nearest(name.as_str(), devices.iter().map(|device| device.principal.name.as_str()));
    let guess = near.map_or(String::new(), |name| format!("did you mean \"{name}\"? "));
    let error =
        Error::new(Kind::UnknownDevice, format!("no operator or automation named \"{name}\""));
    Err(error.hint(format!("{guess}`smm operator list` and `smm automation list` show them all")))
}

/// A code would let a person in without the provider.
pub fn require_local(Principal { name, sso, .. }: &Principal) -> Result<()> {
    let Some(person) = sso else { return Ok(()) };
    let detail = format!("{name} signs in at {}, and can be given no code", person.issuer);
    Err(Error::new(Kind::DeviceExists, detail).hint(format!(
        "they run `smm login --sso` on each device; if they are revoked, `smm sso admit {name}` lets them in again"
    )))
}

/// The caller, unless it came from this very name: no cascade would reach such a circle.
fn adder(change: &Change<'_>, principal: &Principal) -> Result<String> {
    let (all, (caller, added)) = (change.devices()?, (&change.by.actor, principal.actor()));
    let adder_of =
        |actor: &String| all.iter().find(|it| it.principal.actor() == *actor)?.added_by.clone();
    let mut line = successors(Some(caller.clone()), adder_of).take(all.len() + 1);
    let earlier = adder_of(&added).filter(|_| line.any(|actor| actor == added));
    Ok(earlier.unwrap_or(caller.clone()))
}

fn invite(change: &Change<'_>, principal: &Principal, adder: &str) -> Result<()> {
    change.invite(principal)?;
    change.set_adder(&principal.name, adder)?;
    let details = json!({"role": principal.role, "readOnly": principal.rights.is_read_only(), "rights": principal.rights, "sourceNodeId": principal.source});
    change.did("identity.add", &principal.name, details)
}
