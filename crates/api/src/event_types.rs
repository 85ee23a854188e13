//! The name of every type of event, for those who choose among them.

/// A new type of event needs its name here.
#[rustfmt::skip]
pub const EVENT_TYPES: &[&str] = &[
    "ca.rotation-finished", "ca.rotation-started",
    "change.updated",
    "grant.added", "grant.removed", "grant.resumed", "grant.suspended",
    "hub.blocked", "hub.clock-set-back", "hub.disabled", "hub.enabled", "hub.restored", "hub.unblocked",
    "hub.activated", "hub.invited", "hub.joined", "hub.removed",
    "identity.admitted", "identity.enrolled", "identity.revoked", "identity.rights-changed",
    "key.added", "key.expiring", "key.resumed", "key.revoked", "key.suspended",
    "link.active", "link.blocked", "link.disabled", "link.draining", "link.expired", "link.extended",
    "link.failed", "link.orphan-removed", "link.partial", "link.pending-activation", "link.reapplied",
    "link.rerouted", "link.suspended",
    "login.expiring", "login.revoked", "login.rotated",
    "mesh.firewall-available", "mesh.firewall-unavailable",
    "never.added", "never.removed",
    "node.activated", "node.added", "node.clone-ended", "node.cloned", "node.left", "node.moved",
    "node.offline", "node.online", "node.quarantined", "node.released", "node.removed", "node.renamed",
    "node.replaced", "node.tagged", "node.untagged",
    "notify.added", "notify.removed",
    "permit.added", "permit.ended",
    "policy.applied",
    "request.approved", "request.denied", "request.ended", "request.lapsed", "request.pending",
    "request.revoked",
    "sso.mapped", "sso.off", "sso.set", "sso.unmapped",
];
