//! `smm operator revoke --cascade`: ends all that an operator has opened or handed out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use smm_api::{Cascaded, SsoRole};
use smm_model::NodeId;
use smm_model::access::{Permit, PermitKind, Selector, Tags};
use smm_model::text::quoted;

use super::change::Change;
use super::{devices, grants, keys, logins, nodes, notifications, permits, sso};
use crate::error::Result;
use crate::store::Identity;

/// It follows the operators that this one has added or let in, and theirs, but stops at whoever runs it.
pub fn revoke(change: &mut Change<'_>, name: &NodeId, keeps_nodes: bool) -> Result<Cascaded> {
    let (all, mut done) = (change.devices()?, Cascaded::default());
    let mut waiting = vec![devices::require(change, name)?.principal];
    let (roles, mut left) = (change.sso_roles()?, Vec::new());
    let (mut actors, mut machines) = (BTreeSet::new(), BTreeSet::new());
    while let Some(principal) = waiting.pop() {
        let actor = principal.actor();
        if !actors.insert(actor.clone()) {
            continue;
        }
        let added = all
            .iter()
            .filter(|it| it.added_by.as_ref() == Some(&actor) || is_let_in_by(&actors, it, &roles));
        waiting.extend(
            added.map(|it| it.principal.clone()).filter(|it| it.actor() != change.by.actor),
        );
        if devices::revoke(change, false, &principal.name)?.changed {
            done.identities.push(principal.name);
        }
    }
    let is_theirs = |maker: &Option<String>| maker.as_ref().is_some_and(|it| actors.contains(it));
    let calling = change.caller.as_ref().and_then(|it| it.proof.enrolment());
    for login in change.devices()?.iter().flat_map(Identity::standing) {
        if is_theirs(&login.added_by) && Some(login.enrolment) != calling {
            logins::revoke(change, login)?;
            done.logins.push(format!("{} on {}", login.name, login.label));
            left.push(format!("what was done as {} on {}", login.name, login.label));
        }
    }
    let caller = all.iter().find(|it| it.principal.actor() == change.by.actor);
    for role in roles.into_iter().filter(|it| actors.contains(&it.created_by)) {
        if caller.is_some_and(|it| has_role(it, &role)) {
            left.push(format!("the role of the group {}, which you have", quoted(&role.group)));
        } else {
            sso::settings::unmap(change, &role.group)?;
            done.groups.push(role.group);
        }
    }
    if let Some(provider) = change.sso_provider()?.filter(|it| actors.contains(&it.created_by)) {
        left.push(format!("the provider {}, which they set", provider.settings.issuer));
    }
    end_permits(change, &actors, &mut done)?;
    for grant in change.grants()?.into_iter().filter(|it| actors.contains(&it.created_by)) {
        grants::remove(change, grant.id)?;
        done.grants.push(grant.pattern);
    }
    for key in change.keys()?.into_iter().filter(|it| actors.contains(&it.created_by)) {
        machines.extend(keys::doomed_nodes(change, &key.id, true)?);
        done.keys.extend(keys::revoke(change, &key.id, false)?.changed.then_some(key.id));
    }
    for target in
        change.notification_targets()?.into_iter().filter(|it| actors.contains(&it.created_by))
    {
        notifications::remove(change, &target)?;
        done.notification_targets.push(target.name);
    }
    if !keeps_nodes {
        for actor in &actors {
            machines.extend(change.nodes_handed_out_by(actor)?);
        }
        take_tags_back(change, &actors, &mut done)?;
        for id in machines {
            if nodes::quarantine(change, &(&id).into(), &[], true)?.changed {
                done.quarantined_nodes.push(id);
            }
        }
    }
    done.closed_links = change.update_links().map(|_| change.count_closed())?;
    done.changed = done != Cascaded::default();
    if done.changed {
        change.did(
            "identity.cascade",
            name,
            json!({"actors": actors, "keepNodes": keeps_nodes}),
        )?;
    }
    // What an earlier try has left unconfirmed must not pass for done.
    change.confirm_links(change.unconfirmed_keys()?).map(|()| Cascaded { left, ..done })
}

/// Whether this is a person of single sign-on whose every role these actors have mapped.
fn is_let_in_by(actors: &BTreeSet<String>, person: &Identity, roles: &[SsoRole]) -> bool {
    let mut held = roles.iter().filter(|role| has_role(person, role)).peekable();
    held.peek().is_some() && held.all(|role| actors.contains(&role.created_by))
}

fn has_role(person: &Identity, role: &SsoRole) -> bool {
    person.principal.sso.as_ref().is_some_and(|it| it.groups.contains(&role.group))
}

fn end_permits(change: &Change<'_>, actors: &BTreeSet<String>, done: &mut Cascaded) -> Result<()> {
    let is_theirs = |permit: &Permit| match permit.kind {
        PermitKind::Request => permit.approved_by.as_ref().is_some_and(|it| actors.contains(it)),
        _ => actors.contains(&permit.owner),
    };
    done.permits.extend(change.written_permits()?.into_iter().filter(is_theirs));
    // The Links that a file's entries select are permits too.
    let selected =
        change.permits(None)?.into_iter().filter(|it| it.file.is_some() && is_theirs(it));
    for permit in selected.chain(done.permits.iter().filter(|it| it.file.is_some()).cloned()) {
        change.end_file_permit(&permit)?;
    }
    for permit in &done.permits {
        permits::end(change, permit, "revoked whoever approved it")?;
        if permit.kind != PermitKind::Operator || permit.paths.link().is_some() {
            permits::announce_end(change, permit)?;
        }
    }
    actors.iter().try_for_each(|actor| change.forget_dormant_permits_of(actor))
}

/// A tag that a block names stays, as taking it would open what the block has closed.
fn take_tags_back(
    change: &mut Change<'_>,
    actors: &BTreeSet<String>,
    done: &mut Cascaded,
) -> Result<()> {
    let blocked =
        change.wide_blocks()?.into_iter().flat_map(|it| [it.paths.source, it.paths.target]);
    let (blocked, mut given) = (BTreeSet::from_iter(blocked), BTreeMap::<NodeId, Tags>::new());
    for actor in actors {
        for (node, tag) in change.tags_handed_out_by(actor)? {
            if !blocked.contains(&Selector::Tag(tag.clone())) {
                given.entry(node).or_default().insert(tag);
            }
        }
    }
    for (node, tags) in given {
        nodes::untag(change, &(&node).into(), &tags)?;
        done.untagged_nodes.push(node);
    }
    Ok(())
}
