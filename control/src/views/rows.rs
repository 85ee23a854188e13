use std::collections::BTreeSet;

use smm_api::{AccessRequest, Device, DeviceStatus, Grant, Key, Link, Login, Node, NodeStatus};
use smm_model::{DesiredState, Time};

use crate::store::{
    GrantRow, Identity, KeyRow, LinkRow, LoginRow, NodeRow, NodeState, Principal, Report,
    RequestRow,
};

impl From<LinkRow> for Link {
    fn from(row: LinkRow) -> Self {
        Self {
            id: row.id,
            source_node_id: row.key.source().clone(),
            target_node_id: row.key.target().clone(),
            protocol: row.key.protocol(),
            port: row.key.port(),
            except: row.terms.holes,
            ttl_minutes: row.ttl_seconds.div_ceil(60).try_into().unwrap_or(u32::MAX),
            reason: row.terms.reason,
            desired_state: row.desired,
            actual_state: row.actual,
            version: row.version,
            effective: row.effective,
            created_by: row.created_by,
            disabled_by: row.disabled_by,
            created_at: row.created_at,
            expires_at: row.terms.expires_at,
            drains_until: row.terms.drains_until,
            updated_at: row.updated_at,
            last_error: row.last_error,
            direct: row.terms.is_direct && row.desired == DesiredState::Active,
            direct_until: row.terms.direct_until,
            managed_by: row.terms.manager,
            path: None,
            usage: None,
            grounds: None,
        }
    }
}

impl From<RequestRow> for AccessRequest {
    fn from(row: RequestRow) -> Self {
        Self {
            id: row.id,
            source_node_id: row.key.source().clone(),
            target_node_id: row.key.target().clone(),
            target_address: row.target_address,
            protocol: row.key.protocol(),
            port: row.key.port(),
            ttl_seconds: row.ttl_seconds,
            reason: row.reason,
            local_user: row.local_user,
            lease: row.lease,
            state: row.state,
            note: row.note,
            created_at: row.created_at,
            ends_at: row.ends_at,
            decided_by: row.decided_by,
            direct: row.is_direct,
            link_state: row.link_state,
        }
    }
}

impl From<GrantRow> for Grant {
    fn from(row: GrantRow) -> Self {
        Self {
            id: row.id,
            source_node_id: row.pattern.source,
            target_node_id: row.pattern.target,
            protocol: row.pattern.service.protocol(),
            port: row.pattern.service.port(),
            except: row.except.into_iter().map(|(part, _)| part).collect(),
            max_seconds: row.max_seconds,
            group: row.group,
            reason: row.reason,
            created_by: row.created_by,
            created_at: row.created_at,
            suspended_by: row.suspended_by,
            direct: row.is_direct,
            file: row.file,
            ends_at: row.ends_at,
        }
    }
}

pub fn device(identity: Identity, now: Time) -> Device {
    let used_last = identity.logins.iter().max_by_key(|login| login.last_used_at);
    let suspended_with =
        BTreeSet::from_iter(identity.logins.iter().flat_map(|it| &it.suspended_with));
    let last_end = identity.standing().map(LoginRow::ends_at).max();
    Device {
        status: device_status(&identity, now),
        logins: identity.logins.iter().map(|it| login(&identity.principal, it, now)).collect(),
        expires_at: last_end.or(used_last.map(LoginRow::ends_at)),
        last_used_at: used_last.and_then(|login| login.last_used_at),
        last_used_from: used_last.and_then(|login| login.last_used_from),
        suspended_with: suspended_with.into_iter().cloned().collect(),
        device_id: identity.principal.name,
        role: identity.principal.role,
        read_only: identity.principal.rights.is_read_only(),
        rights: identity.principal.rights,
        added_by: identity.added_by,
        sso: identity.principal.sso,
        source_node_id: identity.principal.source,
        lifetime_seconds: identity.principal.lifetime.map(|life| life.as_secs()),
        created_at: identity.created_at,
    }
}

/// That of its best login.
pub fn device_status(identity: &Identity, now: Time) -> DeviceStatus {
    use DeviceStatus::{Active, Expired, Invited, Revoked, Suspended};
    let has = |status: &DeviceStatus| identity.logins.iter().any(|it| it.status(now) == *status);
    match [Active, Suspended, Expired].into_iter().find(has) {
        _ if identity.revoked => Revoked,
        Some(status) => status,
        None if identity.principal.sso.is_some() => Expired,
        None => Invited,
    }
}

fn login(principal: &Principal, row: &LoginRow, now: Time) -> Login {
    Login {
        operator: row.name.clone(),
        label: row.label.clone(),
        status: row.status(now),
        created_at: row.created_at,
        ends_at: row.ends_at(),
        renews: match principal.sso {
            Some(_) => row.has_refresh_token,
            None => principal.lifetime.is_none() && row.retires_at.is_none(),
        },
        rotated: row.retires_at.is_some(),
        added_by: row.added_by.clone(),
        added_from: row.added_from.clone(),
        last_used_at: row.last_used_at,
        last_used_from: row.last_used_from,
        suspended_with: row.suspended_with.iter().cloned().collect(),
    }
}

pub fn key(row: KeyRow, nodes: &[NodeRow], now: Time) -> Key {
    let is_own = |node: &&NodeRow| {
        node.origin.key.as_ref() == Some(&row.id) && node.state != NodeState::Removing
    };
    Key {
        status: row.status(now),
        nodes: nodes.iter().filter(is_own).count(),
        name: row.id.name,
        tags: row.tags,
        ephemeral: row.ephemeral,
        uses: row.uses,
        max_uses: row.max_uses,
        expires_at: row.expires_at,
        suspended_with: row.suspended_with.into_iter().collect(),
        trust: row.trust,
        reason: row.reason,
        created_by: row.created_by,
        created_at: row.created_at,
    }
}

pub fn node(row: NodeRow, report: Option<Report>) -> Node {
    Node {
        status: node_status(&row),
        node_id: row.id,
        address: row.address,
        tags: row.tags,
        ephemeral: row.origin.is_ephemeral,
        enrolled_by: row.origin.key,
        job: row.origin.job,
        resource: row.resource,
        resolved: None,
        public_key: row.public_key,
        created_at: row.created_at,
        except_from: row.quarantine.into_iter().flatten().collect(),
        last_seen_at: report.as_ref().map(|report| report.seen_at),
        clock_skew_seconds: report.as_ref().map(|report| report.skew_seconds),
        agent_version: report.as_ref().map(|report| report.agent_version.clone()),
        latest_sample: report.and_then(|report| report.sample),
        renewable_until: None,
        faults: Vec::new(),
    }
}

pub fn node_status(row: &NodeRow) -> NodeStatus {
    match (row.state, row.online) {
        (NodeState::Removing, _) => NodeStatus::Removing,
        _ if row.quarantine.is_some() => NodeStatus::Quarantined,
        (NodeState::Reserved, _) => NodeStatus::Reserved,
        (NodeState::Active, None) => NodeStatus::Active,
        (NodeState::Active, Some(true)) => NodeStatus::Online,
        (NodeState::Active, Some(false)) => NodeStatus::Offline,
    }
}
