//! Which path is walked, and which Link carries it.

use smm_api::{Cause, MAX_OPEN_LINKS};
use smm_model::access::{Fleet, Paths, Pattern, Rules, evaluate};
use smm_model::check::Check;
use smm_model::text::count;
use smm_model::{LinkKey, Service, Time};

use super::walk::{Step, Walk};
use crate::diagnostics::links;
use crate::error::Result;
use crate::hub::Hub;
use crate::store::Db;

const MOST_GROUNDS: usize = 5;

/// For a tag or `*`: the first path that is not open, or whose node is offline, or else the first.
pub fn path(walk: &mut Walk, hub: &Hub, db: &Db<'_>, asked: &Pattern) -> Step<LinkKey> {
    if let Some(key) = asked.link() {
        return Ok(key);
    }
    let fleet = db.fleet()?;
    let all = Vec::from_iter(fleet.expand(asked).take(MAX_OPEN_LINKS + 1));
    let Some(first) = all.first() else {
        let detail = format!(
            "{asked} matches no two nodes now{}",
            String::from_iter(waiting_for_nodes(db, &fleet, asked)?)
        );
        return walk.stop(Cause::UnknownNode, "nodes", detail, "smm node list");
    };
    let rules = links::rules(hub, db, &all)?;
    let closed =
        Vec::from_iter(all.iter().filter(|key| !closed_parts(&rules, key, db.now).is_empty()));
    let offline = Vec::from_iter(
        db.nodes()?.into_iter().filter(|it| it.online == Some(false)).map(|it| it.id),
    );
    let is_offline = |key: &&LinkKey| {
        [key.source(), key.target()].iter().any(|it| offline.binary_search(it).is_ok())
    };
    let chosen = closed.first().copied().or(all.iter().find(is_offline)).unwrap_or(first);
    let detail = format!(
        "{} of {} are permitted; this is the walk of {chosen}",
        all.len() - closed.len(),
        count(all.len(), "path")
    );
    walk.steps.push(match all.len() {
        1 => Check::ok("selector", detail),
        _ => Check::warning("selector", detail, "name two nodes to walk another"),
    });
    Ok(chosen.clone())
}

/// What would decide for a node that comes later.
fn waiting_for_nodes(db: &Db<'_>, fleet: &Fleet, asked: &Pattern) -> Result<Vec<String>> {
    let meets = |paths: &Paths| paths.pattern().is_some_and(|own| fleet.meet(&own, asked));
    let permits = db
        .written_permits()?
        .into_iter()
        .filter(|it| meets(&it.paths))
        .map(|it| format!("; there is {it}"));
    let grants = db
        .grants()?
        .into_iter()
        .filter(|it| fleet.meet(&it.pattern, asked))
        .map(|it| format!("; there is a grant for {}", it.pattern));
    let blocks =
        db.wide_blocks()?.into_iter().filter(|it| meets(&it.paths)).map(|it| format!("; {it}"));
    Ok(blocks.chain(permits).chain(grants).take(MOST_GROUNDS).collect())
}

/// The Link that passes the path, or that would. Also gives the first part of the path that does not pass.
pub fn carrier(rules: &Rules, path: &LinkKey, now: Time) -> (LinkKey, Option<Service>) {
    let closed = closed_parts(rules, path, now).first().copied();
    let (subject, near) = (closed.unwrap_or(path.service()), rules.with_wide_links([path]));
    let serves = |key: &&LinkKey| {
        let decision = evaluate(rules, key, now);
        match closed {
            Some(_) => key.service().overlap(subject).is_some() && !decision.permits.is_empty(),
            None => decision.pieces.iter().any(|it| it.service.overlap(subject).is_some()),
        }
    };
    ([path].into_iter().chain(&near).find(serves).unwrap_or(path).clone(), closed)
}

fn closed_parts(rules: &Rules, path: &LinkKey, now: Time) -> Vec<Service> {
    let pieces =
        rules.with_wide_links([path]).into_iter().flat_map(|key| evaluate(rules, &key, now).pieces);
    path.service().without(pieces.filter(|it| !it.is_draining).map(|it| it.service))
}
