//! Tells a filter that finds nothing from one that names nothing.

use nix::unistd::User;
use smm_api::{AuditFilter, Role};
use smm_model::NodeId;
use smm_model::access::Selector;
use smm_model::text::{nearest, quoted};

use crate::commands::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::store::Db;

/// Those that a hub may have no record of yet. Any that it has a record of is known too.
const ACTIONS: &str = "change.abort change.continue change.create change.pause change.retry change.rollback \
    change.skip code.issue console.sign-in cut.mismatch grant.add grant.remove grant.resume grant.suspend \
    hub.block hub.disable hub.enable hub.restore hub.unblock identity.add identity.enroll identity.revoke \
    login.add login.revoke login.rotate login.withdraw identity.admit identity.rights sso.map sso.off sso.set sso.sign-in sso.unmap \
    key.add key.resume key.revoke key.suspend node.move node.tag node.untag permit.add link.adopt link.create link.disable \
    link.drain link.expired link.extend link.hold link.orphan-removed link.reapplied link.release \
    link.reopen link.shorten link.undo node.activate node.add node.drain node.left node.quarantine node.release node.remove node.rename \
    node.reopen node.replaced permit.end policy.apply request.approve request.create request.deny";

pub fn require_understood(db: &Db<'_>, filter: &AuditFilter) -> Result<()> {
    let AuditFilter { actor, action, subject, .. } = filter;
    if let Some(actor) = actor
        && !matches!(User::from_name(actor), Ok(Some(_)))
    {
        let mut known = db.audit_actors()?;
        known.extend(db.devices()?.iter().map(|device| device.principal.actor()));
        let agent = Role::Agent.to_string().to_lowercase();
        known.extend(db.nodes()?.iter().map(|node| format!("{agent}:{}", node.id)));
        let bare = known.iter().filter_map(|actor| Some(actor.split_once(':')?.1));
        require(Kind::UnknownActor, "actor", actor, known.iter().map(String::as_str).chain(bare))?;
    }
    if let Some(action) = action {
        let recorded = db.audit_actions()?;
        let whole = ACTIONS.split_whitespace().chain(recorded.iter().map(String::as_str));
        require(
            Kind::UnknownAction,
            "action",
            action,
            whole.clone().chain(whole.flat_map(|it| it.split('.'))),
        )?;
    }
    if let Some(subject) = subject
        && !has_subject(db, subject)?
    {
        let mut known = Vec::from_iter(db.nodes()?.into_iter().map(|node| node.id));
        known.extend(db.devices()?.into_iter().map(|device| device.principal.name));
        require(Kind::UnknownSubject, "subject", subject, known.iter().map(NodeId::as_str))?;
    }
    Ok(())
}

fn has_subject(db: &Db<'_>, subject: &str) -> Result<bool> {
    let alone = AuditFilter { subject: Some(subject.into()), limit: Some(1), ..Default::default() };
    if let Ok(tag @ Selector::Tag(_)) = subject.parse() {
        return lookup::require_selector(db, &tag).map(|()| true);
    }
    Ok(subject.parse().is_ok_and(|id| db.link(id).is_ok()) || !db.audit_page(&alone)?.is_empty())
}

fn require<'a>(
    kind: Kind,
    what: &str,
    typed: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<()> {
    if known.clone().any(|name| name.eq_ignore_ascii_case(typed)) {
        return Ok(());
    }
    let short = String::from_iter(typed.to_lowercase().chars().take(100));
    let guess = nearest(&short, known).map(|name| format!("did you mean {}? ", quoted(name)));
    let detail = format!("the audit knows no {what} {}", quoted(typed));
    Err(Error::new(kind, detail)
        .hint(format!("{}without this filter, all are shown", guess.unwrap_or_default())))
}
