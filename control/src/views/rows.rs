use smm_api::{AccessRequest, Device, DeviceStatus, Grant, Key, Link, Node, NodeStatus};
use smm_model::Time;

use crate::store::{GrantRow, Identity, KeyRow, LinkRow, NodeRow, NodeState, Report, RequestRow};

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
            managed_by: row.terms.manager,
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
            file: row.file,
            ends_at: row.ends_at,
        }
    }
}

pub fn device(identity: Identity, now: Time) -> Device {
    Device {
        status: device_status(&identity, now),
        device_id: identity.principal.name,
        role: identity.principal.role,
        read_only: identity.principal.rights.is_read_only(),
        rights: identity.principal.rights,
        added_by: identity.added_by,
        source_node_id: identity.principal.source,
        lifetime_seconds: identity.principal.lifetime.map(|life| life.as_secs()),
        expires_at: identity.expires_at,
        created_at: identity.created_at,
        last_used_at: identity.last_used_at,
        last_used_from: identity.last_used_from,
        suspended_with: identity.suspended_with.into_iter().collect(),
    }
}

pub fn device_status(identity: &Identity, now: Time) -> DeviceStatus {
    match identity.expires_at {
        _ if identity.revoked => DeviceStatus::Revoked,
        None => DeviceStatus::Invited,
        Some(end) if end < now => DeviceStatus::Expired,
        Some(_) if identity.suspended_with.is_empty() => DeviceStatus::Active,
        Some(_) => DeviceStatus::Suspended,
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
