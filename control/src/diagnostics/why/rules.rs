//! The first half of the walk: the nodes, the blocks and the permits.

use smm_api::{Cause, RequestState, lapse_fix};
use smm_model::access::{Block, BlockKind, Decision, PermitKind, evaluate};
use smm_model::check::Check;
use smm_model::{DesiredState, LinkKey};

use super::choice;
use super::walk::{Route, Step, Walk};
use crate::commands::links::open_between;
use crate::commands::nodes::lookup;
use crate::commands::requests::LAST_REQUEST;
use crate::commands::waiting_cuts;
use crate::diagnostics::links;
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::store::{Db, LinkRow, NodeRow, NodeState};

pub fn check(walk: &mut Walk, hub: &Hub, db: &Db<'_>, path: &LinkKey) -> Step<Route> {
    let cuts = waiting_cuts::all(hub);
    let rules = links::rules(hub, db, [path])?;
    let (carrier, closed) = choice::carrier(&rules, path, db.now);
    let key = &carrier;
    walk.path = Some(path.clone());
    let decision = evaluate(&rules, key, db.now);
    (walk.grounds, walk.link) = (Some((&decision).into()), db.effective_link(key)?);
    links::show_barriers(hub, &cuts, &mut walk.link);
    let mut ends = ends(walk, hub, db, key, &decision)?;
    let is_on_path = |block: &&&Block| {
        closed.is_some_and(|part| block.paths.meets(&key.carrying(part), &rules.fleet))
    };
    let holes = decision.partial_blocks.iter().filter(is_on_path);
    for block in decision.blocks.iter().chain(holes) {
        let (cause, name) = match block.kind {
            // The second half of the walk tells of a mesh that is disabled.
            BlockKind::Root if block.paths.target.node().is_some() => {
                (Cause::BlockedByRoot, "block")
            }
            BlockKind::Cut => (Cause::LinkDisabled, "link"),
            BlockKind::Never => (Cause::NeverRule, "never"),
            BlockKind::Drain if decision.is_wanted() => (Cause::LinkDraining, "link"),
            BlockKind::Disable
                if decision.partial_blocks.contains(block)
                    && decision.permits.iter().any(|it| block.stops(it)) =>
            {
                (Cause::LinkDisabled, "link")
            }
            _ => continue,
        };
        return walk.stop(cause, name, block.to_string(), block.undo());
    }
    let Some(permit) = decision.deciding else {
        let (cause, detail) = why_unwanted(db, key, walk.link.as_ref(), &decision)?;
        return walk.stop(cause, "link", detail, way_to_open(db, key, &decision)?);
    };
    if let Some(part) = closed.filter(|it| key.service().overlap(*it) != Some(*it)) {
        let rest = key.carrying(part.without([key.service()]).first().copied().unwrap_or(part));
        return walk.stop(
            Cause::NoLink,
            "link",
            format!("only a part is open: there is no Link {rest}"),
            format!("smm link add {}", path.operands()),
        );
    }
    let through = if key == path { String::new() } else { format!(", as a part of {key}") };
    walk.steps.push(Check::ok("link", format!("open by {permit}{through}")));
    let via = ends.pop_if(|last| rules.fleet.via(key.target()) == Some(&last.id));
    Ok(Route { path: path.clone(), carrier: key.clone(), ends, via })
}

fn ends(
    walk: &mut Walk,
    hub: &Hub,
    db: &Db<'_>,
    key: &LinkKey,
    decision: &Decision<'_>,
) -> Step<Vec<NodeRow>> {
    let lapsed = db.lapsed_nodes(hub.settings.certificate_grace)?;
    let mut ends = match lookup::require_ends(db, key) {
        Err(Error { kind: Kind::UnknownNode, detail, hint, .. }) => {
            return walk.stop(Cause::UnknownNode, "nodes", detail, hint.unwrap_or_default());
        }
        ends => ends?,
    };
    if let Some(resource) = ends.get(1).and_then(|target| target.resource.clone()) {
        ends.extend(db.node(&resource.via)?);
    }
    if let Err(Error { kind: Kind::InvalidRequest, detail, .. }) = lookup::require_linkable(db, key)
    {
        return walk.stop(Cause::NoLink, "nodes", detail, "smm node list");
    }
    for NodeRow { id, state, .. } in &ends {
        let add = format!("smm node add {id}");
        let (cause, detail, fix) = match (state, decision.block(BlockKind::Quarantine)) {
            (NodeState::Removing, _) => (Cause::UnknownNode, format!("{id} is being removed"), add),
            (NodeState::Reserved, _) => {
                let fix = format!("{add}  # then, with its code, on {id}: sudo smm-agent join");
                (Cause::NodeReserved, format!("{id} has not joined yet"), fix)
            }
            (_, Some(block)) => (Cause::NodeQuarantined, block.to_string(), block.undo()),
            _ if lapsed.contains(id) => (
                Cause::NodeReserved,
                format!("{id} has been away too long, and must join again"),
                lapse_fix(id),
            ),
            _ => continue,
        };
        return walk.stop(cause, "nodes", detail, fix);
    }
    walk.steps
        .push(Check::ok("nodes", format!("{} and {} are in the mesh", key.source(), key.target())));
    Ok(ends)
}

fn why_unwanted(
    db: &Db<'_>,
    key: &LinkKey,
    record: Option<&LinkRow>,
    decision: &Decision<'_>,
) -> Result<(Cause, String)> {
    // A disable that stops no permit says nothing of a Link that was opened after it.
    let disable = decision.block_on_file().filter(|block| {
        decision.permits.iter().any(|it| block.stops(it))
            || record.is_none_or(|record| record.created_at <= block.created_at)
    });
    let has_grant = db.grants_for(key)?.iter().any(|grant| grant.suspended_by.is_none());
    if has_grant && disable.is_some() && !decision.has(PermitKind::File) {
        return Ok((
            Cause::NoLink,
            format!("{key} has no permit now; a grant lets a job ask for one"),
        ));
    }
    let reverse = key.reversed().map(|key| db.live_link(&key)).transpose()?.flatten();
    Ok(match (disable, record) {
        (Some(block), _) => (Cause::LinkDisabled, block.to_string()),
        (_, Some(LinkRow { disabled_by: Some(who), updated_at, .. })) if who == LAST_REQUEST => (
            Cause::LinkExpired,
            format!("the Link closed with its last request, at {updated_at:.0}"),
        ),
        (
            _,
            Some(LinkRow {
                disabled_by: Some(who),
                updated_at,
                desired: DesiredState::Disabled,
                ..
            }),
        ) => {
            (Cause::LinkDisabled, format!("{who} ended the Link's last permit at {updated_at:.0}"))
        }
        (_, Some(LinkRow { terms, updated_at, .. })) => (
            Cause::LinkExpired,
            format!("the Link expired at {:.0}", terms.expires_at.unwrap_or(*updated_at)),
        ),
        _ if reverse.is_some() => {
            let detail = format!(
                "there is a Link from {} to {}, but a Link opens one direction",
                key.target(),
                key.source()
            );
            (Cause::OnlyReverseLink, detail)
        }
        _ => {
            let near =
                open_between(db, key.source(), key.target())?.map(|near| format!("; {near}"));
            (Cause::NoLink, format!("there is no Link {key}{}", near.unwrap_or_default()))
        }
    })
}

/// A request or a grant comes first: a permanent Link is more than its job needs.
fn way_to_open(db: &Db<'_>, key: &LinkKey, decision: &Decision<'_>) -> Result<String> {
    let (operands, source) = (key.operands(), key.source());
    if let Some(block) = decision.block_on_file().filter(|_| !decision.permits.is_empty()) {
        return Ok(block.undo());
    }
    let mut requests = db.open_requests(Some(source))?.into_iter();
    let waiting = requests.rfind(|it| it.state == RequestState::Pending && it.key == *key);
    let grant = db.grants_for(key)?.into_iter().min_by_key(|grant| grant.suspended_by.is_some());
    let better = match (waiting, grant) {
        (Some(request), _) => format!("smm request approve {}  # or: ", request.id),
        (_, Some(grant)) if grant.suspended_by.is_some() => {
            format!("smm grant resume {}  # or: ", grant.pattern.operands())
        }
        (_, Some(grant)) => {
            let (wish, most) = (operands.split_once(' ').unwrap_or_default().1, grant.max_seconds);
            format!("on {source}: smm-agent with {wish} --for {most}s -- COMMAND  # or here: ")
        }
        (None, None) => String::new(),
    };
    Ok(format!("{better}smm link add {operands}"))
}
